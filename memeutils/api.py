"""A study, one call for each step. Any setting of `docs/parameters.md` is a keyword."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from memeutils.core.messages import each_notice_once, notice, some
from memeutils.core.options import as_text
from memeutils.data import Dataset, audit_dataset
from memeutils.data.load import Folders, data_settings
from memeutils.data.splits import subsample
from memeutils.evaluation import Run
from memeutils.preprocess import Pipeline, Prepared
from memeutils.preprocess.files import check_table, write_table
from memeutils.session import Session
from memeutils.settings import checked_values
from memeutils.training.checks import check_complete
from memeutils.training.evaluate import evaluate_on
from memeutils.training.rerun import run_again
from memeutils.training.scorer import Scorer


@each_notice_once()
def prepare(data: Dataset, profile: str = "", table: str | Path = "", **settings: Any) -> dict[str, Prepared]:
    """What preprocessing finds in each meme, by id. It is cached, and training does it by itself if need be.

    The profile is `quick` for the demo set and otherwise `cpu`, here and in `train` and `sweep`.
    A meme whose picture cannot be preprocessed is named and left out. Each of the others gets a `Prepared`, in which
    a box is (left, top, right, bottom) in the pixels of the upright file:

    - `image`: the path of the picture. `size`: its width and height.
    - `caption`: the given caption, or else the text that was read from the picture.
    - `lines`: the lines of text, each with its `box`, its `text` (empty if it was not read) and its `patch`.
    - `patches`: the boxes of a collage's panels. Any other picture has one.
    - `caption_patches`: for each character of the caption, the index of the patch that it is printed on.
    - `entities`: for each patch, the phrases that describe it.
    - `regions`: the boxes of the regions. `region_names`: their names, which are empty where there are none.
    - `people`: for each face, its `face` box, the person's `box`, and a perceived `race`, `gender` and `emotion`.
    - `features()`: the vectors of the picture without its text. `whole`, `regions`, `patches` and `people` are arrays
      with a row for each box. `region_backend` says what computed them.
    - `cleaned()`: the resized picture without its text, as a PIL image.
    - `key`: a hash that changes when any of this may have.

    `table` names a Parquet file, which gets a row for each meme, and then unlabelled memes are prepared too. Its
    columns are `id`, `split`, `label` (several are joined by `|`), `image`, `text`, the lists `entities`, `race`,
    `gender` and `emotion`, and `vector`. That is the unit embedding of the whole meme by `picture_encoder`.

    >>> "cat" in memeutils.prepare(demo)["train00a"].entities[0]
    True
    """
    chosen = _session(data, profile, settings).settings
    pipeline, data = Pipeline(chosen), subsample(data, chosen.limit)
    if not table:
        return pipeline.prepare_all(data.memes)
    check_table(Path(table).expanduser(), data.folders)
    prepared = pipeline.prepare_all(data.used)
    write_table(Path(table).expanduser(), data.used, prepared, pipeline, data)
    return prepared


@each_notice_once()
def train(
    system: str, data: Dataset, out: str | Path = "", profile: str = "", seed: int | None = None, **settings: Any
) -> Run:
    """Train one system, by its name or as `my.py:Net`, and store it under `out`. A finished run is reused.

    >>> run = memeutils.train("bert", demo, epochs=2)
    >>> run.experiment.name, len(run.record["curves"])
    ('bert@epochs=2', 2)
    """
    session = _session(data, profile, {"systems": system, "seeds": seed, "out_dir": out, **settings})
    return session.run_one(subsample(data, session.settings.limit))


@each_notice_once()
def sweep(
    systems: str | Sequence[str],
    data: Dataset,
    out: str | Path = "",
    profile: str = "",
    seeds: Sequence[int] = (),
    ray: str = "",
    grid: Mapping[str, Sequence[Any]] | None = None,
    **settings: Any,
) -> list[Run]:
    """Train every system with every seed, and in every fold if `folds` is set. `ray` is a cluster's address.

    With a `grid`, such as `{"learning_rate": [1e-4, 3e-4]}`, every combination of its values is trained.
    If a run fails, this raises, but only once the others are done and stored.

    >>> len(memeutils.sweep(["constant", "tfidf"], demo, seeds=[0, 1], folds=3))
    12
    """
    session = _session(data, profile, {"systems": systems, "seeds": seeds, "out_dir": out, "ray": ray, **settings})
    return session.sweep(session.chosen(), subsample(data, session.settings.limit), grid).all_runs()


@each_notice_once()
def evaluate(
    model: str | Path,
    data: Dataset | str | Path = "",
    by: str | Sequence[str] = "",
    split: str = "",
    classes: str | Mapping[str, str] = "",
    dataset: str = "",
    system: str = "",
    out: str | Path = "",
    **settings: Any,
) -> dict[str, Any]:
    """A saved model's scores on a data set or its folder: under `metrics`, and under `by` for each value of a column.

    Memes that the model was made with are left out and counted, unless `split` is `train` or `all`.
    Two binary tasks match harmful to harmful. Otherwise `classes` says which of the model's each other class counts as.
    The folder `out` gets a run with each meme's score, which `compare` takes. Its record's path is under `run`.

    >>> found = memeutils.evaluate(memeutils.train("constant", demo).model_folder, demo, by="label")
    >>> {label: scores["accuracy"] for label, scores in found["by"].items()}
    {'benign': 1.0, 'teasing': 0.0}
    """
    settings = checked_values(settings)
    reading = data_settings(settings)
    settings.pop("limit", None)  # it samples this data. The model's own limit tells which memes it was trained on
    scorer = Scorer(Path(model).expanduser(), system, settings)
    if not isinstance(data, Dataset):
        data = audit_dataset(dataset, data, reading, for_training=False).without_unusable_images()
        check_complete(data, reading)
        if data.left_out:
            notice(f"left out: {some(data.left_out, 20)}.")
    mapping = classes if isinstance(classes, str) else ",".join(map("=".join, classes.items()))
    folder = Path(out).expanduser().resolve() if out else None
    return evaluate_on(scorer, subsample(data, reading.limit), as_text(by), split, mapping, folder)


@each_notice_once()
def rerun(record: str | Path, out: str | Path, data: Dataset | Folders = "", system: str = "", **settings: Any) -> Run:
    """A run again, from its `seed<k>.json` and the data or its folder. Notices name whatever differs from the record.

    >>> first = memeutils.train("tfidf", demo, out="first")
    >>> again = memeutils.rerun("first/results/demo/quick/tfidf/seed0.json", out="again")
    >>> again.predictions.equals(first.predictions)
    True
    """
    return run_again(Path(record).expanduser(), Path(out).expanduser(), data, system, settings).run


def _session(data: Dataset, profile: str, parameters: dict[str, Any]) -> Session:
    return Session.from_parameters({"profile": profile or ("quick" if data.generated else "cpu"), **parameters})
