"""Published data sets. Each finds its marker file, makes a frame, and says which columns and classes it has."""

import re
from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from memeutils.core.messages import UserError, some
from memeutils.data.dataset import SPLITS, Dataset, Meme
from memeutils.data.duplicates import duplicate_groups, signatures
from memeutils.data.folder import joined
from memeutils.data.frames import dataset_of
from memeutils.data.labels import Classes, two
from memeutils.data.source import Source
from memeutils.data.splits import split_groups
from memeutils.data.tables import Row, normalise, read_frame, read_json, read_text
from memeutils.settings import Settings


def _known(
    frame: pd.DataFrame, source: Source, root: Path, settings: Settings, classes: Classes, release: str, **columns: str
) -> Dataset:
    """The user may choose other columns. Another label column brings its own classes."""
    own: dict[str, Any] = {f"{x}_column": getattr(settings, f"{x}_column") or name for x, name in columns.items()}
    usual = normalise(own["label_column"]) == columns["label"]
    find_image = lambda row: source.image(row, root)  # noqa: E731
    data = dataset_of(frame, replace(settings, **own), root, find_image, root.name, classes if usual else None)
    made = data.release.partition(";")
    return replace(data, release=release + f", column {own['label_column']}" * (not usual) + "".join(made[1:]))


def _stacked(source: Source, marker: Path, files: dict[str, str], *headings: str) -> pd.DataFrame:
    """A table for each split."""
    return pd.concat(read_frame(source.need_beside(marker, x), headings).assign(split=s) for s, x in files.items())


def _above(source: Source, marker: Path) -> Path:
    """The data set's folder, if its tables lie in one below it."""
    return marker.parent if marker.parent == source.root else marker.parent.parent


# MultiOFF (Suryawanshi et al. 2020)

MULTIOFF = dict(zip(SPLITS, (f"{x}_meme_dataset.csv" for x in ("Training", "Validation", "Testing")), strict=True))
OFFENSIVE = dict.fromkeys(["non_offensiv", "non_offensive", "not_offensive"], "not_offensive") | {
    "offensive": "offensive"
}


def find_multioff(source: Source) -> Path | None:
    return next(filter(None, map(source.find, MULTIOFF.values())), None)


def read_multioff(source: Source, marker: Path, settings: Settings) -> Dataset:
    frame, root = _stacked(source, marker, MULTIOFF, "image_name", "sentence", "label"), _above(source, marker)
    release, columns = (
        "the authors' labels and splits (2020)",
        {"image": "image_name", "text": "sentence", "label": "label"},
    )
    return replace(
        _known(frame, source, root / "Labelled Images", settings, Classes(OFFENSIVE), release, **columns), root=root
    )


# Harm-C and Harm-P (Pramanick et al. 2021)

LEVELS = {"not_harmful": "not_harmful", "somewhat_harmful": "harmful", "very_harmful": "harmful"}
HARM_TARGETS = ("none", "individual", "organization", "community", "society")


def _find_harm(source: Source, political: bool) -> Path | None:
    """They share their layout, and are told apart by their ids."""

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
    frame = _stacked(source, train, {split: train.name.lower().replace("train", split) for split in SPLITS})
    labels = [Row(where, {"labels": cell}).items("labels") for where, cell in frame.pop("labels").items()]
    # The harm level comes before the targets, but one of Harm-P's rows lacks it.
    levels = [[name for name in own[:1] if normalise(name) not in HARM_TARGETS] for own in labels]
    frame = frame.assign(harm=levels, target=[own[len(level) :] for own, level in zip(labels, levels, strict=True)])
    root, release = _above(source, train), "the authors' labels and splits (2021)"
    data = _known(frame, source, root / "images", settings, Classes(LEVELS), release, label="harm", target="target")
    return replace(data, root=root)


def read_harmeme_targets(source: Source, train: Path, settings: Settings) -> Dataset:
    """The official test split has 119 of its 124 targets in one class, so all memes are split anew, 70:10:20."""
    data = read_harm(source, train, replace(settings, label_column="", target_column=""))
    harmful = [meme for meme in data.memes if meme.labels == ("harmful",)]
    if wrong := [meme.id for meme in harmful if not {*meme.targets} & {*HARM_TARGETS[1:]}]:
        raise UserError(f"{some(wrong)}: harmful, but with no known target. Add it, or use the data set `harmeme`.")
    memes = [replace(m, labels=m.targets if m.labels == ("harmful",) else HARM_TARGETS[:1]) for m in data.memes]
    splits = split_groups(memes, duplicate_groups(memes, signatures(memes)), {"test": 0.2, "val": 0.1})
    release = "the authors' targets (2021) on the kit's re-split: a stand-in for the WOAH task"
    return replace(data, splits=splits, classes=HARM_TARGETS, binary=False, release=release)


# Multi3Hate (Bui, von der Wense and Lauscher 2025)

MODEL_LABELLED = Path(__file__).with_name("multi3hate_model_labelled.csv")
MARKERS = re.compile(r"(?:\s*<(?:sep|emp)>)+\s*")  # <sep> parts top from bottom, and <emp> stands for an empty part
COUNTRIES = ("us", "de", "mx", "cn", "in")


def find_multi3hate(source: Source) -> Path | None:
    return source.find("final_annotations.csv", lambda file: "meme_id" in read_frame(file, ["meme_id"]))


def _multi3hate(
    source: Source, labels: Path, settings: Settings, label: str, classes: Classes, release: str
) -> Dataset:
    """Both tasks, all languages and all countries share one split by template, balanced by US label and category."""
    tables = {file.stem.lower(): file for file in source.files if file.parent == labels.parent / "captions"}
    if settings.language not in tables:
        raise UserError(f"This copy of Multi3Hate has the languages {some(tables)}. Set language to one of them.")
    ours = read_frame(MODEL_LABELLED, ["id", "category"]).rename(columns={"id": "meme_id"})
    frames = [read_frame(file, ["meme_id"]) for file in (labels, tables[settings.language])]
    frame = joined([*frames, ours], Settings(label_column="us"), "Multi3Hate's tables").rename(
        columns={"meme_id": "id"}
    )
    frame["translation"] = frame["translation"].map(lambda text: MARKERS.sub(" ", text).strip())

    memes = [Meme(row.id, Path(), labels=(row.us, str(row.category))) for row in frame.itertuples()]
    parts = split_groups(memes, frame.groupby("template_name")["id"].agg(list), {"test": 0.2, "val": 0.1})
    frame["split"] = frame["id"].map({meme.id: split for split, part in parts.items() for meme in part})
    folder = labels.parent / "memes" / settings.language
    images = {file.stem: file.relative_to(folder).as_posix() for file in source.files if file.is_relative_to(folder)}
    frame["image"] = [images.get(name, f"{settings.language}-{name}.jpg") for name in frame["id"]]
    columns = {"text": "translation", "label": label, "group": "template_name", "target": "group"}
    release = f"{release}; in {settings.language}, with the kit's splits by template"
    return replace(_known(frame, source, folder, settings, classes, release, **columns), root=labels.parent)


def read_multi3hate(source: Source, labels: Path, settings: Settings) -> Dataset:
    country = normalise(settings.label_column) if normalise(settings.label_column) in COUNTRIES else "us"
    release = f"the authors' {country.upper()} labels (2025), and model-labelled targets"
    return _multi3hate(source, labels, settings, country, two("not_hateful", "hateful"), release)


def read_multi3hate_targets(source: Source, labels: Path, settings: Settings) -> Dataset:
    """Every meme is about some group, hateful or not, so no class is the harmless one."""
    names = sorted(set(read_frame(MODEL_LABELLED, ["id", "category"])["category"]))
    classes = Classes(dict(zip(names, names, strict=True)), binary=False, harmless=False)
    return _multi3hate(
        source, labels, replace(settings, label_column=""), "category", classes, "model-labelled categories"
    )


# The others


def read_hatecheck(source: Source, table: Path, settings: Settings) -> Dataset:
    """Röttger et al. 2021. Its sentences have no pictures."""
    frame = read_frame(table, ["test_case", "label_gold"]).rename(columns={"case_id": "id"})
    classes = Classes({"non_hateful": "not_hateful", "hateful": "hateful"})
    columns = {"text": "test_case", "label": "label_gold", "group": "templ_id", "target": "target_ident"}
    return _known(frame, source, table.parent, settings, classes, "the authors' labels (2021)", **columns)


def find_mami(source: Source) -> Path | None:
    return source.find("training.csv", lambda file: "misogynous" in read_text(file)[:1000].lower())


def read_mami(source: Source, table: Path, settings: Settings) -> Dataset:
    """Fersini et al. 2022. The test labels are in a file of their own, with no header."""
    frame = read_frame(table, ["file_name", "misogynous"]).assign(split="train")
    if test := source.find("test.csv"):
        rows = [read_frame(test, ["file_name"]).assign(split="test")]
        if labels := source.find("test_labels.txt"):
            cells = [line.split() for line in read_text(labels).splitlines() if line.strip()]
            rows.append(pd.DataFrame(cells).rename(columns=dict(enumerate(frame.columns))))
        frame = pd.concat([frame, joined(rows, Settings(), "MAMI's test tables")])
    classes, columns = two("not_misogynous", "misogynous"), {"text": "text_transcription", "label": "misogynous"}
    return _known(frame, source, _above(source, table), settings, classes, "the authors' labels (2022)", **columns)


def find_memotion(source: Source) -> Path | None:
    return source.find("labels.csv", lambda file: "overall_sentiment" in read_text(file)[:1000].lower())


def read_memotion(source: Source, table: Path, settings: Settings) -> Dataset:
    """Memotion 7k (Sharma et al. 2020). Any grade but `not_offensive` is offensive."""
    grades = dict.fromkeys(["slight", "very_offensive", "hateful_offensive"], "offensive")
    frame, classes = read_frame(table, ["image_name"]), Classes({"not_offensive": "not_offensive", **grades})
    columns = {"text": "text_corrected", "label": "offensive"}
    return _known(frame, source, table.parent, settings, classes, "the authors' labels (2020)", **columns)


def read_pridemm(source: Source, table: Path, settings: Settings) -> Dataset:
    """Shah et al. 2024. Only hateful memes have a target."""
    frame = read_frame(table, ["name", "hate", "text"])
    targets = dict(zip("0123", ["undirected", "individual", "community", "organization"], strict=True))
    frame["target"] = [targets.get(normalise(code), code) for code in frame.get("target", [""] * len(frame))]
    classes, columns = two("not_hateful", "hateful"), {"image": "name", "label": "hate", "target": "target"}
    return _known(frame, source, table.parent, settings, classes, "the authors' labels and splits (2024)", **columns)


def read_mmhs150k(source: Source, table: Path, settings: Settings) -> Dataset:
    """Gomez et al. 2020. Most of a tweet's votes decide, and its target is the kind of hate with the most."""
    rows: dict[str, dict[str, Any]] = {}
    try:
        tweets = read_json(table)
        for split in SPLITS:
            for name in read_text(source.find(f"{split}_ids.txt") or table.with_name(f"{split}_ids.txt")).split():
                votes, tweet = [vote for vote in tweets[name]["labels_str"] if vote != "NotHate"], tweets[name]
                hateful = 2 * len(votes) > len(tweet["labels_str"])
                row = {"id": name, "image": f"img_resized/{name}.jpg", "text": tweet["tweet_text"], "split": split}
                rows[f"tweet {name}"] = row | {"label": int(hateful), "target": mode(votes) if hateful else None}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{table} does not fit its lists of ids. Download both again.") from None
    frame, classes = pd.DataFrame.from_dict(rows, orient="index", dtype=object), two("not_hateful", "hateful")
    release = "the majority of the authors' annotators, and their splits (2020)"
    return _known(frame, source, table.parent, settings, classes, release, label="label", target="target")
