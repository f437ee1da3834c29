"""Scoring new memes with a saved model."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.messages import UserError, each_notice_once, notice, progress
from memeutils.core.outputs import check_replaceable, write_output
from memeutils.data import Meme
from memeutils.data.dataset import BLANK
from memeutils.data.fhm import meme_id
from memeutils.data.load import data_settings
from memeutils.data.rows import whole_characters
from memeutils.data.scoring import loose_memes
from memeutils.evaluation.export import as_csv, as_submission
from memeutils.preprocess import Prepared
from memeutils.settings import checked_values
from memeutils.training.scorer import Scorer

WARNING = "This is a research model. It is often wrong, and is no basis for moderating people."
Result = dict[str, Any]


class Predictor:
    """A saved model with the preprocessing that it was trained on. `settings` replace its own: `assets`, `device`.

    A model of your own needs its code, which is never run unless you name it: `system="my.py:Net"`.

    >>> predictor = memeutils.Predictor(memeutils.train("constant", demo).model_folder)
    >>> predictor(demo.splits["test"][0].image, "a caption")["label"]
    'benign'
    """

    def __init__(self, model: str | Path, system: str = "", **settings: Any) -> None:
        self._scorer = Scorer(Path(model).expanduser(), system, checked_values(settings))
        notice(WARNING)

    def __call__(self, image: str | Path, text: str | None = None) -> Result:
        """One meme's text, tags and class probabilities. The text is read from the picture unless it is given."""
        [prepared] = self._scorer.prepare([Meme("", Path(image), text and whole_characters(text))])
        if not isinstance(prepared, Prepared):
            raise prepared
        return _results(self._scorer, [prepared], ids=[""])[0] | {"image": str(image)}


@each_notice_once()
def predict(
    model: str | Path,
    memes: str | Path | Sequence[str | Path],
    csv: str | Path = "",
    explain: str | Path = "",
    submission: str | Path = "",
    text: str | None = None,
    system: str = "",
    reveal: bool = False,
    **settings: Any,
) -> list[Result]:
    """What `Predictor` gives for each of some images, folders of them, or tables with captions.

    `csv` gets a row for each meme, and `submission` the format of Facebook's challenge. The folder `explain` gets what
    moved each score, as numbers and as a picture. Those hold no word of a meme unless you `reveal` it.
    If an image is unreadable this raises, but only once the files are written for the others.

    >>> model = memeutils.train("tfidf", demo).model_folder
    >>> [found] = memeutils.predict(model, demo.memes[0].image, text="so awful", csv="scores.csv", explain="why")
    >>> [word["word"] for word in found["explanation"]["words"]]
    ['so', 'awful']
    """
    return list(predictions(model, memes, csv, explain, submission, text, system, reveal, settings))


def predictions(
    model: str | Path,
    sources: str | Path | Sequence[str | Path],
    csv: str | Path,
    explain: str | Path,
    submission: str | Path,
    text: str | None,
    system: str,
    reveal: bool,
    settings: dict[str, Any],
) -> Iterator[Result]:
    """The results of `predict`, one at a time."""
    if isinstance(sources, str | Path):
        sources = [sources]
    paths = [Path(source).expanduser() for source in sources]
    folder = Path(explain).expanduser() if explain else None
    memes = loose_memes(paths, data_settings(settings), text and whole_characters(text), folder)
    if folder and folder.resolve() in {meme.image.parent.resolve() for meme in memes}:
        raise UserError(f"{folder} holds the originals, which are never overwritten. Choose another --explain.")
    tables = [Path(path).expanduser() for path in (csv, submission) if path]
    figures = _figure_paths(memes, folder) if folder else []
    _check_outputs([*tables, *figures, *(figure.with_suffix(".json") for figure in figures)], paths)
    scorer = Predictor(model, system, **settings)._scorer
    if submission and not scorer.binary:
        raise UserError("The submission format is for two classes, and this model has more. Use --csv.")

    outcomes = scorer.prepare(memes)
    prepared = {row: outcome for row, outcome in enumerate(outcomes) if isinstance(outcome, Prepared)}
    results = _results(scorer, list(prepared.values()), [memes[row].id for row in prepared])
    if csv and results:
        write_output(Path(csv).expanduser(), as_csv(_spreadsheet(results), index=False))
    if submission and results:
        write_output(Path(submission).expanduser(), _submission([memes[row] for row in prepared], results))
    if folder and not reveal:
        notice(f"the pictures in {folder} are blurred, and their words left out. To see them, add --reveal.")
    if folder:
        for row, result in progress(zip(prepared, results, strict=True), "explaining", len(results)):
            yield result | {"explanation": _explain(scorer, prepared[row], result, figures[row], reveal)}
    else:
        yield from results
    if len(prepared) < len(memes):
        raise UserError("\n".join(str(outcome) for outcome in outcomes if not isinstance(outcome, Prepared)))


def _check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for file in outputs:
        if file.resolve() in taken:
            raise UserError(f"{file} is one of the files to score, or is named twice. Choose another name to write to.")
        taken.add(file.resolve())
    check_replaceable(outputs)


def _figure_paths(memes: Sequence[Meme], folder: Path) -> list[Path]:
    """Where each meme's explanation goes. Memes whose pictures have the same name are numbered."""
    paths = []
    last_number: dict[str, int] = {}  # for each name that is taken, in lower case
    for meme in memes:
        stem = "caption" if meme.image == BLANK else meme.image.stem
        name = stem
        while name.casefold() in last_number:
            last_number[stem.casefold()] += 1
            name = f"{stem}-{last_number[stem.casefold()]}"
        last_number[name.casefold()] = 1
        paths.append(folder / f"{name}.png")
    return paths


def _results(scorer: Scorer, memes: Sequence[Prepared], ids: Sequence[str]) -> list[Result]:
    if not memes:
        return []
    scores, predicted, dimensions = scorer(memes)
    likeliest = (predicted + scores / 2).argmax(axis=1)  # a predicted class comes before any other
    results = []
    for row, meme in enumerate(memes):
        found = meme.as_json()
        result: Result = {"id": ids[row]} if ids[row] else {}
        result |= {
            "image": "" if meme.image == BLANK else found["image"],
            "text": found["text"],
            "scores": dict(zip(scorer.classes, scores[row].tolist(), strict=True)),
            "label": scorer.classes[likeliest[row]],
            "labels": [name for name, given in zip(scorer.classes, predicted[row], strict=True) if given],
            "entities": found["entities"],
            "people": found["people"],
        }
        if len(dimensions):
            result["target"] = {"unit": int(dimensions[row]), "name": scorer.stored["units"][dimensions[row]]}
        results.append(result | {"warning": WARNING})
    return results


def _submission(memes: Sequence[Meme], results: Sequence[Result]) -> str:
    ids = [meme_id(meme.id or meme.image.stem) for meme in memes]
    scores = np.array([list(result["scores"].values()) for result in results])
    predicted = np.array([[name == result["label"] for name in result["scores"]] for result in results])
    return as_submission(ids, scores, predicted)


def _spreadsheet(results: Sequence[Result]) -> pd.DataFrame:
    rows = []
    for result in results:
        row: Result = {name: result[name] for name in ("id", "image", "text") if name in result}
        row["label"] = "|".join(result["labels"])
        rows.append(row | {f"score {name}": round(score, 8) for name, score in result["scores"].items()})
    return pd.DataFrame(rows)


def _explain(scorer: Scorer, meme: Prepared, result: Result, path: Path, reveal: bool) -> dict[str, Any]:
    """A binary model's harmful class is explained, and otherwise the `label`."""
    from memeutils.explain import occlusion, without_words
    from memeutils.viz.occlusion import effects
    from memeutils.viz.style import as_png

    found = occlusion(scorer, meme, 1 if scorer.binary else scorer.classes.index(result["label"]))
    stored = {"image": result["image"]} | (found if reveal else without_words(found))
    write_output(path, as_png(effects(meme.image, found, reveal)))
    write_output(path.with_suffix(".json"), json.dumps(stored, indent=1, ensure_ascii=False) + "\n")
    return found | {"figure": str(path)}
