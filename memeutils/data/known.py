"""The published data sets that the kit knows.

To add one, write a function like `read_hatecheck`, and give it a row in `KNOWN` at the end of this file.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import pandas as pd

from memeutils.core.messages import UserError, some
from memeutils.data.dataset import SPLITS, Dataset, Meme
from memeutils.data.duplicates import duplicate_groups, signatures
from memeutils.data.fhm import find_fhm, find_woah, read_fhm, read_woah
from memeutils.data.folder import join_tables
from memeutils.data.frames import SHARES, dataset_of
from memeutils.data.labels import Classes, binary_classes
from memeutils.data.rows import Row, normalise
from memeutils.data.source import Source
from memeutils.data.splits import split_groups
from memeutils.data.tables import read_frame, read_json, read_text
from memeutils.settings import Settings

HATEFUL = binary_classes("not_hateful", "hateful")


def published_dataset(
    frame: pd.DataFrame,
    source: Source,
    settings: Settings,
    *,
    columns: Mapping[str, str],
    classes: Classes,
    release: str,
    root: Path,
    images: Path | None = None,
) -> Dataset:
    """Make a data set of a published table. Its pictures are looked for in `images`, or else in `root`.

    `columns` gives the column for each role, such as `label`, and `release` says which labels these are.
    The user's settings may choose other columns. Another label column brings its own classes.
    """
    chosen: dict[str, Any] = {}
    for role, column in columns.items():
        chosen[f"{role}_column"] = getattr(settings, f"{role}_column") or column
    usual_labels = normalise(chosen["label_column"]) == columns["label"]
    if not usual_labels:
        release += f", column {chosen['label_column']}"
    folder = images or root
    return dataset_of(
        frame,
        replace(settings, **chosen),
        lambda row: source.image(row, folder),
        root=root,
        where=folder.name,
        release=release,
        classes=classes if usual_labels else None,
        for_training=source.for_training,
    )


def _stack_splits(source: Source, table: Path, files: Mapping[str, str], headings: Sequence[str] = ()) -> pd.DataFrame:
    """Read the file of each split, which lies beside `table`, into one frame with a column `split`."""
    frames = []
    for split, name in files.items():
        frames.append(read_frame(source.need_beside(table, name), headings).assign(split=split))
    return pd.concat(frames)


def _folder_above(source: Source, table: Path) -> Path:
    """Return the folder of a data set that keeps its tables in a subfolder."""
    return table.parent if table.parent == source.root else table.parent.parent


# Data sets with one task


def read_hatecheck(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read HateCheck (Röttger et al. 2021), whose sentences have no pictures."""
    return published_dataset(
        read_frame(table, ["test_case", "label_gold"]).rename(columns={"case_id": "id"}),
        source,
        settings,
        columns={"text": "test_case", "label": "label_gold", "group": "templ_id", "target": "target_ident"},
        classes=Classes({"non_hateful": "not_hateful", "hateful": "hateful"}),
        release="the authors' labels (2021)",
        root=table.parent,
    )


def read_mami(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read MAMI (Fersini et al. 2022). Its test labels are in a file of their own, with no header."""
    frame = read_frame(table, ["file_name", "misogynous"]).assign(split="train")
    test = source.find("test.csv")
    if test:
        test_frames = [read_frame(test, ["file_name"]).assign(split="test")]
        labels = source.find("test_labels.txt")
        if labels:
            cells = [line.split() for line in read_text(labels).splitlines() if line.strip()]
            test_frames.append(pd.DataFrame(cells).rename(columns=dict(enumerate(frame.columns))))
        frame = pd.concat([frame, join_tables(test_frames, Settings(), "MAMI's test tables")])
    return published_dataset(
        frame,
        source,
        settings,
        columns={"text": "text_transcription", "label": "misogynous"},
        classes=binary_classes("not_misogynous", "misogynous"),
        release="the authors' labels (2022)",
        root=_folder_above(source, table),
    )


def read_memotion(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read Memotion 7k (Sharma et al. 2020). Any grade but `not_offensive` is offensive."""
    grades = dict.fromkeys(["slight", "very_offensive", "hateful_offensive"], "offensive")
    return published_dataset(
        read_frame(table, ["image_name"]),
        source,
        settings,
        columns={"text": "text_corrected", "label": "offensive"},
        classes=Classes({"not_offensive": "not_offensive", **grades}),
        release="the authors' labels (2020)",
        root=table.parent,
    )


def read_pridemm(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read PrideMM (Shah et al. 2024), in which only hateful memes have a target."""
    frame = read_frame(table, ["name", "hate", "text"])
    targets = {"0": "undirected", "1": "individual", "2": "community", "3": "organization"}
    frame["target"] = [targets.get(normalise(code), code) for code in frame.get("target", [""] * len(frame))]
    return published_dataset(
        frame,
        source,
        settings,
        columns={"image": "name", "label": "hate", "target": "target"},
        classes=HATEFUL,
        release="the authors' labels and splits (2024)",
        root=table.parent,
    )


def read_mmhs150k(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read MMHS150K (Gomez et al. 2020). The majority decides, and the target is the kind of hate with most votes."""
    rows = {}
    try:
        tweets = read_json(table)
        for split in SPLITS:
            id_list = source.find(f"{split}_ids.txt") or table.with_name(f"{split}_ids.txt")
            for name in read_text(id_list).split():
                votes = tweets[name]["labels_str"]
                hate_votes = [vote for vote in votes if vote != "NotHate"]
                hateful = len(hate_votes) > len(votes) / 2
                rows[f"tweet {name}"] = {
                    "id": name,
                    "image": f"img_resized/{name}.jpg",
                    "text": tweets[name]["tweet_text"],
                    "split": split,
                    "label": int(hateful),
                    "target": mode(hate_votes) if hateful else None,
                }
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{table} does not fit its lists of ids. Download both again.") from None
    return published_dataset(
        pd.DataFrame.from_dict(rows, orient="index", dtype=object),
        source,
        settings,
        columns={"label": "label", "target": "target"},
        classes=HATEFUL,
        release="the majority of the authors' annotators, and their splits (2020)",
        root=table.parent,
    )


MULTIOFF_FILES = {
    "train": "Training_meme_dataset.csv",
    "val": "Validation_meme_dataset.csv",
    "test": "Testing_meme_dataset.csv",
}


def find_multioff(source: Source) -> Path | None:
    """Find any of MultiOFF's tables, so that a missing one is refused by its name."""
    return next(filter(None, map(source.find, MULTIOFF_FILES.values())), None)


def read_multioff(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read MultiOFF (Suryawanshi et al. 2020), whose harmless class has several spellings."""
    harmless = dict.fromkeys(["non_offensiv", "non_offensive", "not_offensive"], "not_offensive")
    root = _folder_above(source, table)
    return published_dataset(
        _stack_splits(source, table, MULTIOFF_FILES, ["image_name", "sentence", "label"]),
        source,
        settings,
        columns={"image": "image_name", "text": "sentence", "label": "label"},
        classes=Classes({**harmless, "offensive": "offensive"}),
        release="the authors' labels and splits (2020)",
        root=root,
        images=root / "Labelled Images",
    )


# Harm-C and Harm-P (Pramanick et al. 2021)

HARM_LEVELS = {"not_harmful": "not_harmful", "somewhat_harmful": "harmful", "very_harmful": "harmful"}
HARM_TARGETS = ("none", "individual", "organization", "community", "society")


def _find_harm(source: Source, political: bool) -> Path | None:
    """Find the training file of Harm-C or Harm-P. They share their layout, and are told apart by their ids."""

    def fits(file: Path) -> bool:
        start = read_text(file)[:5000].lower()
        is_political = "covid_memes" not in start and ("_v1" in file.name or '"memes_' in start)
        has_val = source.beside(file, file.name.lower().replace("train", "val"))
        return bool(has_val) and '"labels"' in start and "harmful" in start and is_political == political

    return source.find("train.jsonl", fits) or source.find("train_v1.jsonl", fits)


def find_harmeme(source: Source) -> Path | None:
    return _find_harm(source, political=False)


def find_harmp(source: Source) -> Path | None:
    return _find_harm(source, political=True)


def read_harm(source: Source, train: Path, settings: Settings) -> Dataset:
    """Read Harm-C or Harm-P, whose column `labels` holds a harm level and then any targets."""
    frame = _stack_splits(source, train, {split: train.name.lower().replace("train", split) for split in SPLITS})
    levels, targets = [], []
    for where, cell in frame.pop("labels").items():
        labels = Row(where, {"labels": cell}).items("labels")
        level = [name for name in labels[:1] if normalise(name) not in HARM_TARGETS]  # one of Harm-P's rows has none
        levels.append(level)
        targets.append(labels[len(level) :])
    root = _folder_above(source, train)
    return published_dataset(
        frame.assign(harm=levels, target=targets),
        source,
        settings,
        columns={"label": "harm", "target": "target"},
        classes=Classes(HARM_LEVELS),
        release="the authors' labels and splits (2021)",
        root=root,
        images=root / "images",
    )


def read_harmeme_targets(source: Source, train: Path, settings: Settings) -> Dataset:
    """Read Harm-C's targets. All memes are split anew, as 119 of the official test split's 124 are of one class."""
    data = read_harm(source, train, replace(settings, label_column="", target_column=""))
    harmful = [meme for meme in data.memes if meme.labels == ("harmful",)]
    untargeted = [meme.id for meme in harmful if set(meme.targets).isdisjoint(HARM_TARGETS[1:])]
    if untargeted:
        raise UserError(
            f"{some(untargeted)}: harmful, but with no known target. Add it, or use the data set `harmeme`."
        )
    memes = [replace(meme, labels=meme.targets if meme.labels == ("harmful",) else ("none",)) for meme in data.memes]
    splits = split_groups(memes, duplicate_groups(memes, signatures(memes)), SHARES)
    release = "the authors' targets (2021) on the kit's re-split: a stand-in for the WOAH task"
    return replace(data, splits=splits, classes=HARM_TARGETS, binary=False, release=release)


# Multi3Hate (Bui, von der Wense and Lauscher 2025)

MODEL_LABELLED = Path(__file__).with_name("multi3hate_model_labelled.csv")
MARKERS = re.compile(r"(?:\s*<(?:sep|emp)>)+\s*")  # <sep> parts top from bottom, and <emp> stands for an empty part
COUNTRIES = ("us", "de", "mx", "cn", "in")


def find_multi3hate(source: Source) -> Path | None:
    return source.find("final_annotations.csv", lambda file: "meme_id" in read_frame(file, ["meme_id"]))


def read_multi3hate(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read Multi3Hate with one country's labels, by default those of the US."""
    country = normalise(settings.label_column)
    if country not in COUNTRIES:
        country = "us"
    release = f"the authors' {country.upper()} labels (2025), and model-labelled targets"
    return _multi3hate(source, table, settings, country, HATEFUL, release)


def read_multi3hate_targets(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read Multi3Hate's categories. Every meme is about some group, so no class is the harmless one."""
    names = sorted(set(read_frame(MODEL_LABELLED, ["id", "category"])["category"]))
    classes = Classes({name: name for name in names}, binary=False, harmless=False)
    settings = replace(settings, label_column="")
    return _multi3hate(source, table, settings, "category", classes, "model-labelled categories")


def _multi3hate(source: Source, table: Path, settings: Settings, label: str, classes: Classes, release: str) -> Dataset:
    """Both tasks, all languages and all countries share one split by template, balanced by US label and category."""
    language = settings.language
    captions = {file.stem.lower(): file for file in source.files if file.parent == table.parent / "captions"}
    if language not in captions:
        raise UserError(f"This copy of Multi3Hate has the languages {some(captions)}. Set language to one of them.")
    frames = [
        read_frame(table, ["meme_id"]),
        read_frame(captions[language], ["meme_id"]),
        read_frame(MODEL_LABELLED, ["id", "category"]).rename(columns={"id": "meme_id"}),
    ]
    frame = join_tables(frames, Settings(label_column="us"), "Multi3Hate's tables").rename(columns={"meme_id": "id"})
    frame["translation"] = frame["translation"].map(lambda text: MARKERS.sub(" ", text).strip())

    memes = [Meme(row.id, Path(), labels=(row.us, str(row.category))) for row in frame.itertuples()]
    splits = split_groups(memes, frame.groupby("template_name")["id"].agg(list), SHARES)
    frame["split"] = frame["id"].map({meme.id: split for split, part in splits.items() for meme in part})

    folder = table.parent / "memes" / language
    images = {file.stem: file.relative_to(folder).as_posix() for file in source.files if file.is_relative_to(folder)}
    frame["image"] = [images.get(name, f"{language}-{name}.jpg") for name in frame["id"]]
    return published_dataset(
        frame,
        source,
        settings,
        columns={"text": "translation", "label": label, "group": "template_name", "target": "group"},
        classes=classes,
        release=f"{release}; in {language}, with the kit's splits by template",
        root=table.parent,
        images=folder,
    )


# The table of known data sets


class Reader(NamedTuple):
    """How one data set is read and recognised."""

    read: Callable[[Source, Path, Settings], Dataset]  # it is given the file that `find` returned
    find: Callable[[Source], Path | None]
    expects: str  # what `find` looks for, in words


def by_file(read: Callable[[Source, Path, Settings], Dataset], name: str, column: str = "") -> Reader:
    """Recognise a data set by the name of its table and, if that name is a common one, by a column."""

    def fits(file: Path) -> bool:
        return not column or column in read_text(file)[:1000].lower()

    return Reader(read, lambda source: source.find(name, fits), f"{name} with the column {column}" if column else name)


KNOWN = {
    "fhm": Reader(read_fhm, find_fhm, "train.jsonl beside dev.jsonl or dev_seen.jsonl"),
    "woah": Reader(read_woah, find_woah, "train.json beside dev_seen.json, there or under --assets"),
    "multioff": Reader(read_multioff, find_multioff, "Training_meme_dataset.csv"),
    "harmeme": Reader(read_harm, find_harmeme, "Harm-C's train.jsonl beside val.jsonl"),
    "harmeme-targets": Reader(read_harmeme_targets, find_harmeme, "Harm-C's train.jsonl beside val.jsonl"),
    "harmp": Reader(read_harm, find_harmp, "train_v1.jsonl beside val_v1.jsonl"),
    "multi3hate": Reader(read_multi3hate, find_multi3hate, "final_annotations.csv"),
    "multi3hate-targets": Reader(read_multi3hate_targets, find_multi3hate, "final_annotations.csv"),
    "hatecheck": by_file(read_hatecheck, "test_suite_cases.csv"),
    "mami": by_file(read_mami, "training.csv", column="misogynous"),
    "memotion": by_file(read_memotion, "labels.csv", column="overall_sentiment"),
    "pridemm": by_file(read_pridemm, "PrideMM.csv"),
    "mmhs150k": by_file(read_mmhs150k, "MMHS150K_GT.json"),
}
