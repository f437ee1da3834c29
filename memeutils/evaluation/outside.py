"""Anyone's predictions: a table of ids and scores, read as a run on the memes of runs that the kit made."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from memeutils.core.messages import UserError, notice, some
from memeutils.data.fhm import meme_id
from memeutils.data.rows import Row, has_image_suffix, is_name, normalise, number_in, rows_of
from memeutils.data.tables import read_frame
from memeutils.evaluation.export import unquote
from memeutils.evaluation.metrics import THRESHOLD
from memeutils.evaluation.run import Run, best_threshold
from memeutils.evaluation.spec import RunSpec
from memeutils.settings import Settings

ID_HEADINGS = ("id", "image")
SCORE_HEADINGS = ("score", "proba", "probability", "logit")


def read_predictions(path: Path, references: Sequence[Run]) -> dict[int, Run]:
    """Read a table as a run beside each reference whose memes it names. The keys are those references' positions."""
    frame = read_frame(path, [*ID_HEADINGS, *SCORE_HEADINGS])
    id_column = next((heading for heading in ID_HEADINGS if heading in frame), None)
    if id_column is None:
        raise UserError(f"{path} has no id column, only: {some(frame)}. Name the column with the memes' ids `id`.")
    rows = rows_of(frame)
    written = [unquote(row.need(id_column)) for row in rows]

    columns = [_score_columns(list(frame), run) for run in references]
    ids = {place: _meme_ids(written, run) for place, run in enumerate(references) if columns[place]}
    if not ids:
        wanted = "a column `score`" if references[0].binary else f"a column for each of {some(references[0].classes)}"
        raise UserError(f"{path} needs {wanted}. It has: {some(frame)}.")

    mismatch = {place: _mismatch(ids[place], references[place]) for place in ids}
    nearest = [place for place in ids if mismatch[place] == min(mismatch.values())]
    runs = {place: _as_run(path, rows, ids[place], columns[place], references[place]) for place in nearest}
    data = {run.record["data"]["fingerprint"]: run.record["data"]["name"] for run in runs.values()}
    if len(data) > 1:
        raise UserError(f"The ids of {path} fit each of {some(data.values())}. Give the results folder of just one.")
    return runs


def _score_columns(headings: Sequence[str], reference: Run) -> list[str]:
    """Find a binary task's one column of scores, or else a column for each class. It is empty if there is neither."""
    single = [heading for heading in SCORE_HEADINGS if heading in headings]
    if reference.binary and single:
        return single[:1]
    for prefix in ("score ", ""):
        by_class = [normalise(prefix + name) for name in reference.classes]
        if set(by_class) <= set(headings):
            return by_class
        if reference.binary and by_class[1] in headings:
            return by_class[1:]
    # `predict --csv` names the classes of the model's own data, and a binary model's harmless class comes first.
    scores = [heading for heading in headings if heading.startswith("score_")]
    if reference.binary and len(scores) == 2 and headings[-5:] == ["image", "text", "label", *scores]:
        return scores
    return []


# Which meme is a row about?


def _meme_ids(written: Sequence[str], reference: Run) -> list[str]:
    """Spell each id as the run does. It may have lost its leading zeros or its folder, or be the picture's path."""
    known = set(reference.predictions["id"])
    by_stem: dict[str, list[str]] = {}
    for name in known:
        by_stem.setdefault(_backwards(name)[0], []).append(name)

    ids = []
    for name in written:
        if f"test:{name}" in known:  # The kit writes this where each split numbers its memes from the start.
            name = f"test:{name}"
        parts = _backwards(name)
        similar = [] if name in known else by_stem.get(parts[0], [])
        same = [other for other in similar if all(a == b for a, b in zip(parts, _backwards(other), strict=False))]
        ids.append(same[0] if len(same) == 1 else name)
    return ids


def _backwards(name: str) -> list[str]:
    """Split `img/007.png` into `7` and `img`."""
    *folders, file = name.replace("\\", "/").split("/")
    stem = file.rpartition(".")[0] if has_image_suffix(file) else file
    return [meme_id(stem), *reversed(folders)]


def _mismatch(ids: Sequence[str], reference: Run) -> int:
    """Count the test memes that a table lacks, and the ids that the run does not know."""
    return len(set(reference.ids()) - set(ids)) + len(set(ids) - set(reference.predictions["id"]))


def _rows_by_id(path: Path, rows: Sequence[Row], ids: Sequence[str], reference: Run) -> dict[str, Row]:
    by_id: dict[str, Row] = {}
    for name, row in zip(ids, rows, strict=True):
        if name in by_id:
            raise UserError(f"{row.where} repeats the id {_shown(name)} of {by_id[name].where}. Keep one of the rows.")
        by_id[name] = row

    data = reference.record["data"]
    known = set(reference.predictions["id"])
    missing = [name for name in reference.ids() if name not in by_id]
    unknown = [_shown(name) for name in ids if name not in known]
    # A run does not list the memes that it trained on or left out, so those are known only by their number.
    training = 0 if reference.experiment.settings.folds else data["memes"].get("train", 0)
    explained = any(0 <= len(unknown) - count <= len(data["left_out"]) for count in (0, training))
    faults = []
    if missing:
        faults.append(f"lacks {len(missing)} test meme(s) of {data['name']}: {some(missing)}")
    if unknown and (missing or not explained):
        faults.append(f"has {len(unknown)} unknown id(s): {some(unknown)}")
    if faults:
        raise UserError(f"{path} {'; and '.join(faults)}. Give a row for each test meme, and any validation memes.")
    if unknown:
        notice(f"{len(unknown)} rows of {path} are taken for training or left-out memes: {some(unknown, 3)}.")
    return by_id


def _shown(name: str) -> str:
    """A cell may hold a caption by mistake, and a message never quotes one."""
    return name if is_name(name) or " " not in name else "(several words)"


# Its scores


def _as_run(path: Path, rows: Sequence[Row], ids: Sequence[str], columns: Sequence[str], reference: Run) -> Run:
    by_id = _rows_by_id(path, rows, ids, reference)
    run = reference.only(reference.predictions["id"].isin(by_id).to_numpy())
    values = np.array([[_number(by_id[name], name, column) for column in columns] for name in run.predictions["id"]])
    single_label = not run.binary and bool((run.gold().sum(axis=1) == 1).all())
    choose_threshold = not single_label and run.gold("val").any(axis=0).sum() > 1
    notes = [f"Its scores come from outside the kit ({path.name}), so its interval counts no seeds."]

    if values.min() < 0 or values.max() > 1:
        if values.min() >= 0 and not (single_label or choose_threshold):
            raise UserError(
                f"The scores in {path} run from {values.min():g} to {values.max():g}, so they may be logits, "
                "percentages or ratings. Turn them into probabilities, or add the validation memes."
            )
        values = _from_logits(values, run.binary, single_label)
        notes.append("They are not probabilities, and are read as logits.")
    if choose_threshold:
        notes.append(f"Its threshold was chosen on {len(set(run.ids('val')))} validation memes.")
    elif single_label:
        notes.append("It gives each meme its likeliest class.")
    else:
        notes.append("It decides at a probability of 0.5, for want of validation memes to choose a threshold.")

    predictions = run.predictions.copy()
    predictions[predictions.columns[3:]] = values[:, -1:] if run.binary else values
    record = run.record.copy()
    record |= {"made_from": {}, "started_from": "", "backends": {}, "backend_details": {}, "curves": [], "notes": []}
    record |= {"single_label": single_label, "threshold": THRESHOLD, "outside": " ".join(notes)}
    record.pop("members", None)
    record.pop("trained_on_data", None)
    splitting = Settings(folds=run.experiment.settings.folds, spare_test=run.experiment.settings.spare_test)
    spec = RunSpec(path.name, run.experiment.profile, 0, splitting)
    folds = {"folds": run.arrays["folds"]} if "folds" in run.arrays else {}
    run = Run(spec, predictions, record, folds)
    if choose_threshold:
        run = _with_thresholds(run)
    has_all_of_validation = run.ids("val") == reference.ids("val")
    return run if has_all_of_validation else run.only(run.rows("test"))


def _number(row: Row, name: str, column: str) -> float:
    number = number_in(row.text(column).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if number is None:
        raise UserError(f"{row.where}: the {column} of {name} is not a finite number. Give one.")
    return number


def _from_logits(logits: np.ndarray, binary: bool, single_label: bool) -> np.ndarray:
    """Map logits between 0 and 1, with 0 at 0.5. A sigmoid would round all large ones to 1, and lose their order."""
    if single_label:
        return softmax(logits, axis=1)
    if binary and logits.shape[1] == 2:
        logits = np.diff(logits)
    return 0.5 + 0.5 * logits / (1 + abs(logits))


def _with_thresholds(run: Run) -> Run:
    """Choose a threshold on the validation memes, or one for each fold on its own, as the kit does for its runs."""
    folds = run.arrays.get("folds", np.zeros(len(run.predictions)))
    thresholds = np.empty((len(folds), 1))
    for fold in np.unique(folds):
        part = run.only(folds == fold)
        thresholds[folds == fold] = best_threshold(part.gold("val"), part.scores("val"), run.binary)
    return replace(run, arrays=run.arrays | {"thresholds": thresholds})
