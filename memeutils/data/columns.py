"""Which column of a table holds what."""

from collections.abc import Collection
from pathlib import PurePath

import pandas as pd

from memeutils.core.images import SUFFIXES
from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.options import listed
from memeutils.data.tables import normalise
from memeutils.settings import Settings

ALIASES = {  # the headings that a role is known by, best first. Groups and targets are never guessed
    "image": ["image", "img", "file", "filename", "file_name", "image_name", "image_path", "path"],
    "label": ["label", "labels", "class", "choice"],
    "text": ["text", "caption", "sentence"],
    "split": ["split", "set"],
    "group": [],
    "target": [],
}
ANNOTATOR = (  # the headings that show that a table has a row for each vote, best first
    *("annotation_id", "annotator", "annotator_id", "completed_by"),
    *("worker", "worker_id", "workerid", "rater", "rater_id", "coder", "coder_id", "labeler", "labeller"),
)
TEXT_WORDS = {*ALIASES["text"], "captions", "ocr", "transcription", "tweet"}


def named_columns(settings: Settings) -> dict[str, list[str]]:
    """Those that the settings name, by role. Only the labels may have several."""
    given = {role: getattr(settings, f"{role}_column") for role in ALIASES}
    return {role: list(map(normalise, listed(x) if role == "label" else [x])) for role, x in given.items() if x}


def headings_to_expect(settings: Settings) -> list[str]:
    tables = (ALIASES, named_columns(settings))
    return ["id", *(name for table in tables for names in table.values() for name in names)]


def choose_columns(
    frame: pd.DataFrame, settings: Settings, where: str, roles: Collection[str] = ALIASES
) -> dict[str, list[str]]:
    """By role. A column that is named wins, then one with a usual heading, then the only one that fits."""
    chosen = named_columns(settings)
    for role, names in chosen.items():
        if absent := [name for name in names if name not in frame]:
            raise unknown(f"{role}_column", absent[0], frame.columns)
    for role in (role for role in roles if role not in chosen):
        free = [name for name in frame if not any(name in names for names in chosen.values())]
        usual = [name for name in ALIASES[role] if name in free]
        if len(usual) > 1:
            notice(f"of {some(usual)}, the {role} is read from {usual[0]}. For another, give -p {role}_column NAME.")
        found = usual[:1] or [name for name in free if _fits(role, frame[name])]
        if len(found) > 1:
            raise UserError(
                f"In {where}, the {role} could be any of: {some(found)}. Choose one with -p {role}_column NAME."
            )
        chosen |= {role: found} if found else {}
    if "label" in roles and "label" not in chosen:
        few = [name for name in frame if 1 < frame[name].astype(str).nunique() <= max(2, len(frame) // 4)]
        candidates = f" It could be: {some(few or frame.columns, 20)}." if len(frame.columns) > 1 else ""
        raise UserError(
            f"{where} has no label column.{candidates} Give -p label_column NAME, "
            "or a 0/1 column for each class as NAME,NAME."
        )
    return chosen


def _fits(role: str, column: pd.Series) -> bool:
    if role == "image":
        return all(PurePath(str(value)).suffix.lower() in SUFFIXES for value in column.head(20))
    words = set(str(column.name).split("_"))
    return role == "text" and bool(words & TEXT_WORDS) and column.astype(str).str.contains(r"\w \w").any()
