"""Facebook Hateful Memes (both releases), and WOAH 2021's fine-grained labels for the same images."""

from collections.abc import Mapping
from pathlib import Path

from memeutils.core.assets import take
from memeutils.core.messages import UserError, unknown
from memeutils.data.dataset import Dataset, Meme
from memeutils.data.rows import Row
from memeutils.data.source import Source
from memeutils.data.splits import hold_out
from memeutils.data.tables import read_table
from memeutils.settings import Settings

CLASSES = ("not_hateful", "hateful")
PROTECTED = ("pc_empty", "disability", "nationality", "race", "religion", "sex")
FILES = ("train", "dev", "dev_seen", "dev_unseen", "test", "test_seen", "test_unseen")
RELEASES = {3050: "phase 1 labels", 3019: "phase 2 labels", 3007: "WOAH 2021 labels"}  # by hateful memes in train
Files = Mapping[str, tuple[Meme, ...]]


def read_fhm(source: Source, train: Path, settings: Settings) -> Dataset:
    """Read Facebook Hateful Memes (Kiela et al. 2020). Its release is told from the hateful memes in train."""
    files = _read_files(source, train, source, "label", {"0": CLASSES[0], "1": CLASSES[1]})
    hateful = sum(CLASSES[1] in meme.labels for meme in files["train"])
    layout = "phase 1" if "dev" in files and "dev_seen" not in files else "phase 2"
    release = RELEASES.get(hateful) if len(files["train"]) == 8500 else None
    release = release or f"{layout} files, with counts that match no published release"
    test = settings.test_split or ("dev_seen" if "dev_seen" in files else "dev")
    return _assemble("fhm", files, test, CLASSES, release, train.parent)


def read_woah(source: Source, train: Path, settings: Settings) -> Dataset:
    """Read WOAH's labels (Mathias et al. 2021), which may lie in the assets folder, away from the images."""
    tables = source if train in source.files else Source(train.parent)
    files = _read_files(tables, train, source, "gold_pc", {name: name for name in PROTECTED})
    if not settings.test_split:
        for name in ("dev_seen", "dev_unseen"):
            tables.need_beside(train, f"{name}.json")
    dev = {meme.id: meme for name in ("dev_unseen", "dev_seen") for meme in files.get(name, ())}
    files["dev_all"] = tuple(dev.values())  # the two files share 400 memes
    return _assemble("woah", files, settings.test_split or "dev_all", PROTECTED, "WOAH 2021 labels", source.root)


def meme_id(value: object) -> str:
    """Spell an id alike for both releases: phase 1 writes 1235 where phase 2 writes "01235"."""
    text = str(value).strip().removesuffix(".0")
    return str(int(text)) if text.isdecimal() else text


def _read_files(
    tables: Source, train: Path, images: Source, column: str, known: Mapping[str, str]
) -> dict[str, tuple[Meme, ...]]:
    """Read the memes of each file that lies beside `train`. `known` gives the class for each label in `column`."""

    def read(row: Row) -> Meme:
        labels = tuple(dict.fromkeys(row.label(value, known, column) for value in row.items("label")))
        image = images.image(row, train.parent if tables is images else images.root)
        return Meme(meme_id(row.need("id")), image, row.caption(), labels)

    files = {}
    for name in FILES:
        path = tables.beside(train, name + train.suffix)
        if path is None and name == "test":
            path = tables.beside(train, "test.jsonl")  # WOAH's other files end in .json
        if path:
            rows = read_table(take(path), {"id": ["id"], "image": ["img"], "text": ["text"]}, {"label": [column]})
            files[name] = tuple(map(read, rows))
    return files


def _assemble(name: str, files: Files, test: str, classes: tuple[str, ...], release: str, root: Path) -> Dataset:
    """Make the data set that tests on the file `test`, and validates on a tenth of train."""
    unlabelled = {file: memes for file, memes in files.items() if not any(meme.labels for meme in memes)}
    if "train" in unlabelled:
        raise UserError(f"The train file in {root} has no labels. Download the data set again.")
    choices = [file for file in files if file != "train" and file not in unlabelled]
    if test in unlabelled:
        raise UserError(f"The {test} file has no labels. Set test_split to one of: {', '.join(choices)}.")
    if test not in choices:
        raise unknown("test_split", test, choices)
    train = [meme for meme in files["train"] if meme.labels]
    left_out = tuple(f"{meme.image.name} (no label)" for meme in (*files["train"], *files[test]) if not meme.labels)
    splits = {**hold_out(train, val=0.1), "test": tuple(meme for meme in files[test] if meme.labels)}
    release = f"{release}; tested on {test}"
    binary = classes == CLASSES
    return Dataset(
        name, splits, classes, binary, release, root, unlabelled, left_out=left_out, made_validation_split=True
    )
