"""The published data sets that the kit knows.

To add one, write a function like `read_hatecheck`, and give it a row in `KNOWN` at the end of this file.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import pandas as pd

from memeutils.core.messages import UserError, some
from memeutils.data.dataset import SPLITS, Dataset, Meme
from memeutils.data.duplicates import duplicate_groups, signatures
from memeutils.data.fhm import read_fhm, read_woah
from memeutils.data.folder import join_tables
from memeutils.data.frames import SHARES, dataset_of
from memeutils.data.labels import Classes, binary_classes
from memeutils.data.rows import Row, normalise
from memeutils.data.source import Source
from memeutils.data.splits import split_groups
from memeutils.data.tables import read_frame, read_json, read_text
from memeutils.settings import Settings

HATEFUL = binary_classes("not_hateful", "hateful")
MULTIOFF_FILES = ("Training_meme_dataset.csv", "Validation_meme_dataset.csv", "Testing_meme_dataset.csv")


class Task(NamedTuple):
    """What a published table asks of a model."""

    columns: Mapping[str, str]  # the column for each role, such as `label`
    classes: Classes
    release: str  # which labels these are

    def read(self, frame: pd.DataFrame, source: Source, settings: Settings, root: Path, images: str = "") -> Dataset:
        """Make a data set of the table. Its pictures are looked for first in the folder `images` under `root`.

        The user's settings may choose other columns. Another label column brings its own classes.
        """
        chosen: dict[str, Any] = {}
        for role, column in self.columns.items():
            chosen[f"{role}_column"] = getattr(settings, f"{role}_column") or column
        usual_labels = normalise(chosen["label_column"]) == self.columns["label"]
        return dataset_of(
            frame,
            replace(settings, **chosen),
            partial(source.image, folder=root / images),
            root=root,
            where=(root / images).name,
            release=self.release if usual_labels else f"{self.release}, column {chosen['label_column']}",
            classes=self.classes if usual_labels else None,
            for_training=source.for_training,
        )


def _stack_splits(source: Source, table: Path, files: Sequence[str], headings: Sequence[str] = ()) -> pd.DataFrame:
    """Read the files of train, val and test, which lie beside `table`, into one frame with a column `split`."""
    frames = [read_frame(source.need_beside(table, name), headings) for name in files]
    return pd.concat(frame.assign(split=split) for split, frame in zip(SPLITS, frames, strict=True))


def _folder_above(source: Source, table: Path) -> Path:
    """Return the folder of a data set that keeps its tables in a subfolder."""
    return table.parent if table.parent == source.root else table.parent.parent


# Data sets with one task


def read_hatecheck(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read HateCheck (Röttger et al. 2021), whose sentences have no pictures."""
    frame = read_frame(table, ["test_case", "label_gold"]).rename(columns={"case_id": "id"})
    columns = {"text": "test_case", "label": "label_gold", "group": "templ_id", "target": "target_ident"}
    classes = Classes({"non_hateful": "not_hateful", "hateful": "hateful"})
    return Task(columns, classes, "the authors' labels (2021)").read(frame, source, settings, table.parent)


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
    classes = binary_classes("not_misogynous", "misogynous")
    task = Task({"text": "text_transcription", "label": "misogynous"}, classes, "the authors' labels (2022)")
    return task.read(frame, source, settings, _folder_above(source, table))


def read_memotion(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read Memotion 7k (Sharma et al. 2020). Any grade but `not_offensive` is offensive."""
    grades = dict.fromkeys(["slight", "very_offensive", "hateful_offensive"], "offensive")
    classes = Classes({"not_offensive": "not_offensive", **grades})
    task = Task({"text": "text_corrected", "label": "offensive"}, classes, "the authors' labels (2020)")
    return task.read(read_frame(table, ["image_name"]), source, settings, table.parent)


def read_pridemm(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read PrideMM (Shah et al. 2024), in which only hateful memes have a target."""
    frame = read_frame(table, ["name", "hate", "text"])
    targets = {"0": "undirected", "1": "individual", "2": "community", "3": "organization"}
    frame["target"] = [targets.get(normalise(code), code) for code in frame.get("target", [""] * len(frame))]
    columns = {"image": "name", "label": "hate", "target": "target"}
    return Task(columns, HATEFUL, "the authors' labels and splits (2024)").read(frame, source, settings, table.parent)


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
    release = "the majority of the authors' annotators, and their splits (2020)"
    task = Task({"label": "label", "target": "target"}, HATEFUL, release)
    return task.read(pd.DataFrame.from_dict(rows, orient="index", dtype=object), source, settings, table.parent)


def read_multioff(source: Source, table: Path, settings: Settings) -> Dataset:
    """Read MultiOFF (Suryawanshi et al. 2020), whose harmless class has several spellings."""
    columns = {"image": "image_name", "text": "sentence", "label": "label"}
    frame = _stack_splits(source, table, MULTIOFF_FILES, list(columns.values()))
    harmless = dict.fromkeys(["non_offensiv", "non_offensive", "not_offensive"], "not_offensive")
    task = Task(columns, Classes({**harmless, "offensive": "offensive"}), "the authors' labels and splits (2020)")
    return task.read(frame, source, settings, _folder_above(source, table), "Labelled Images")


# Harm-C and Harm-P (Pramanick et al. 2021)

HARM_LEVELS = {"not_harmful": "not_harmful", "somewhat_harmful": "harmful", "very_harmful": "harmful"}
HARM_TARGETS = ("none", "individual", "organization", "community", "society")


def find_harm(source: Source, political: bool = False) -> Path | None:
    """Find the training file of Harm-C or Harm-P. They share their layout, and are told apart by their ids."""

    def fits(file: Path) -> bool:
        start = read_text(file)[:5000].lower()
        is_political = "covid_memes" not in start and ("_v1" in file.name or '"memes_' in start)
        has_val = source.beside(file, file.name.lower().replace("train", "val"))
        return bool(has_val) and '"labels"' in start and "harmful" in start and is_political == political

    return source.find("train.jsonl", fits) or source.find("train_v1.jsonl", fits)


def _harm_table(source: Source, train: Path) -> pd.DataFrame:
    """Read the three splits. Their column `labels` holds a harm level and then any targets, which get a column each."""
    frame = _stack_splits(source, train, [train.name.lower().replace("train", split) for split in SPLITS])
    levels, targets = [], []
    for where, cell in frame.pop("labels").items():
        labels = Row(where, {"labels": cell}).items("labels")
        level = [name for name in labels[:1] if normalise(name) not in HARM_TARGETS]  # one of Harm-P's rows has none
        levels.append(level)
        targets.append(labels[len(level) :])
    return frame.assign(harm=levels, target=targets)


def read_harm(source: Source, train: Path, settings: Settings) -> Dataset:
    """Read Harm-C or Harm-P."""
    task = Task({"label": "harm", "target": "target"}, Classes(HARM_LEVELS), "the authors' labels and splits (2021)")
    return task.read(_harm_table(source, train), source, settings, _folder_above(source, train), "images")


def read_official_targets(source: Source, train: Path, settings: Settings) -> Dataset:
    """Read the target task of Harm-C's authors, which has only the harmful memes, in a split of its own."""
    classes = Classes({name: name for name in HARM_TARGETS[1:]}, binary=False, harmless=False)
    task = Task({"label": "target"}, classes, "the authors' targets and their split of the harmful memes (2021)")
    base = _folder_above(source, find_harm(source) or train)  # the authors keep the images with the other task
    return task.read(_harm_table(source, train).drop(columns="harm"), source, settings, base, "images")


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


def read_multi3hate(source: Source, table: Path, settings: Settings, targets: bool = False) -> Dataset:
    """Read Multi3Hate with one country's labels, by default those of the US, or with its categories as `targets`.

    Both tasks, all languages and all countries share one split by template, balanced by US label and category.
    """
    language = settings.language
    captions = {file.stem.lower(): file for file in source.files if file.parent == table.parent / "captions"}
    if language not in captions:
        raise UserError(f"This copy of Multi3Hate has the languages {some(captions)}. Set language to one of them.")
    categories = read_frame(MODEL_LABELLED, ["id", "category"]).rename(columns={"id": "meme_id"})
    frames = [read_frame(table, ["meme_id"]), read_frame(captions[language], ["meme_id"]), categories]
    frame = join_tables(frames, Settings(label_column="us"), "Multi3Hate's tables").rename(columns={"meme_id": "id"})
    frame["translation"] = frame["translation"].map(lambda text: MARKERS.sub(" ", text).strip())

    memes = [Meme(row.id, Path(), labels=(row.us, str(row.category))) for row in frame.itertuples()]
    splits = split_groups(memes, frame.groupby("template_name")["id"].agg(list), SHARES)
    frame["split"] = frame["id"].map({meme.id: split for split, part in splits.items() for meme in part})

    folder = table.parent / "memes" / language
    images = {file.stem: file.relative_to(folder).as_posix() for file in source.files if file.is_relative_to(folder)}
    frame["image"] = [images.get(name, f"{language}-{name}.jpg") for name in frame["id"]]

    if targets:  # every meme is about some group, so no class is the harmless one
        settings = replace(settings, label_column="")
        label = "category"
        classes = Classes({name: name for name in sorted(categories["category"])}, binary=False, harmless=False)
        release = "model-labelled categories"
    else:
        label = normalise(settings.label_column) if normalise(settings.label_column) in COUNTRIES else "us"
        classes = HATEFUL
        release = f"the authors' {label.upper()} labels (2025), and model-labelled targets"
    columns = {"text": "translation", "label": label, "group": "template_name", "target": "group"}
    task = Task(columns, classes, f"{release}; in {language}, with the kit's splits by template")
    return task.read(frame, source, settings, table.parent, f"memes/{language}")


# The table of known data sets


class Reader(NamedTuple):
    """How one data set is read and recognised."""

    read: Callable[[Source, Path, Settings], Dataset]  # it is given the file that `find` returned
    find: Callable[[Source], Path | None]
    expects: str  # what `find` looks for, in words


def by_file(read: Callable[..., Dataset], *names: str, column: str = "", beside: Sequence[str] = ()) -> Reader:
    """Recognise a data set by any of its tables' names. A common name also needs a column, or a file beside it."""

    def find(source: Source) -> Path | None:
        def fits(file: Path) -> bool:
            if beside and not any(source.beside(file, other) for other in beside):
                return False
            return not column or column in normalise(read_text(file)[:1000])

        return next(filter(None, (source.find(name, fits) for name in names)), None)

    expects = f"{names[0]} with the column {column}" if column else names[0]
    return Reader(read, find, f"{expects} beside {' or '.join(beside)}" if beside else expects)


WOAH = by_file(read_woah, "train.json", beside=["dev_seen.json", "dev_unseen.json"])
KNOWN = {
    "fhm": by_file(read_fhm, "train.jsonl", column='"img"', beside=["dev.jsonl", "dev_seen.jsonl", "dev_unseen.jsonl"]),
    "woah": WOAH._replace(expects=f"{WOAH.expects}, there or under --assets"),
    "multioff": by_file(read_multioff, *MULTIOFF_FILES),
    "harmeme": Reader(read_harm, find_harm, "Harm-C's train.jsonl beside val.jsonl"),
    "harmeme-targets": Reader(read_harmeme_targets, find_harm, "Harm-C's train.jsonl beside val.jsonl"),
    "harmeme-official-targets": by_file(read_official_targets, "target_train.jsonl"),
    "harmp": Reader(read_harm, partial(find_harm, political=True), "train_v1.jsonl beside val_v1.jsonl"),
    "multi3hate": by_file(read_multi3hate, "final_annotations.csv", column="meme_id"),
    "multi3hate-targets": by_file(partial(read_multi3hate, targets=True), "final_annotations.csv", column="meme_id"),
    "hatecheck": by_file(read_hatecheck, "test_suite_cases.csv"),
    "mami": by_file(read_mami, "training.csv", column="misogynous"),
    "memotion": by_file(read_memotion, "labels.csv", column="overall_sentiment"),
    "pridemm": by_file(read_pridemm, "PrideMM.csv"),
    "mmhs150k": by_file(read_mmhs150k, "MMHS150K_GT.json"),
}
