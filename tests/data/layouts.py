"""Tiny, harmless data sets as researchers bring them: 30 memes split 18, 6, 6, of which a third are harmful."""

import csv
import json
import random
from typing import NamedTuple

import pandas as pd
from helpers import noise_picture, write_jsonl

from memeutils import load_dataset

WORDS = ["kettle", "tuesday", "parrot", "ladder", "muffin", "comet", "slipper", "trumpet", "puddle", "cactus", "walrus"]
SPLITS = ("train", "val", "test")


class Toy(NamedTuple):
    n: int
    split: str
    harmful: int
    text: str


def toy(n):
    return Toy(n, SPLITS[(n >= 18) + (n >= 24)], int(n % 3 == 0), " ".join(random.Random(n).sample(WORDS, 6)))


TOYS = [toy(n) for n in range(30)]


def table(path, header, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows([header, *rows] if header else rows)


def pictures(root, name, toys=TOYS):
    for one in toys:
        noise_picture(root / name.format(**one._asdict()), one.n)


def plain(root, labels=(1, 0, 0), toys=TOYS, **more):
    """One table. Each of `more` is a further column, as a function of the meme."""
    rows = [[f"{t.n}.png", t.text, labels[t.n % len(labels)], *(of(t) for of in more.values())] for t in toys]
    table(root / "labels.csv", ["image", "text", "label", *more], rows)
    pictures(root, "{n}.png", toys)
    return root


def posts():
    return pd.DataFrame({"text": [t.text for t in TOYS], "label": [t.harmful for t in TOYS]})


def captions(folder):
    return [meme.caption for meme in sorted(load_dataset("", folder).memes, key=lambda meme: int(meme.id))]


def splits_by(data, key):
    found = {}
    for split, memes in data.splits.items():
        for meme in memes:
            found.setdefault(key(meme), set()).add(split)
    return found


def mami(root):
    header = ["file_name", "misogynous", "shaming", "stereotype", "objectification", "violence", "Text Transcription"]
    rows = [[f"{t.n}.jpg", t.harmful, t.harmful * (t.n % 2), t.harmful, 0, 0, t.text] for t in TOYS]
    table(root / "TRAINING" / "training.csv", header, rows[:24], delimiter="\t")
    table(root / "test" / "Test.csv", header[::6], [row[::6] for row in rows[24:]], delimiter="\t")
    table(root / "test_labels.txt", None, [row[:6] for row in reversed(rows[24:])], delimiter="\t")
    pictures(root, "TRAINING/{n}.jpg", TOYS[:24])
    pictures(root, "test/{n}.jpg", TOYS[24:])


def memotion(root):
    header = ["", "image_name", "text_ocr", "text_corrected", "humour", "offensive", "overall_sentiment"]
    grade = {0: "slight", 3: "very_offensive", 6: "hateful_offensive"}
    rows = [[t.n, f"{t.n}.jpg", "x y", t.text, "funny", grade.get(t.n % 9, "not_offensive"), "neutral"] for t in TOYS]
    table(root / "labels.csv", header, rows)
    pictures(root, "images/{n}.jpg")


def mmhs150k(root):
    ids = [str(1_234_567_890_123_456_000 + t.n) for t in TOYS]
    votes = [["NotHate", "Sexist", "Sexist"] if t.harmful else ["Racist", "NotHate", "NotHate"] for t in TOYS]
    tweets = {ids[t.n]: {"tweet_text": t.text, "labels_str": votes[t.n]} for t in TOYS}
    for split in SPLITS:
        table(root / "splits" / f"{split}_ids.txt", None, [[ids[t.n]] for t in TOYS if t.split == split])
    (root / "MMHS150K_GT.json").write_text(json.dumps(tweets))
    pictures(root, "img_resized/12345678901234560{n:02}.jpg")


def harmp(root, ending="_v1"):
    labels = [["not harmful"], ["very harmful", "society"]]
    rows = [{"id": f"memes_{t.n}", "image": f"{t.n}.png", "labels": labels[t.harmful], "text": t.text} for t in TOYS]
    for split in SPLITS:
        write_jsonl(root / f"{split}{ending}.jsonl", [rows[t.n] for t in TOYS if t.split == split])
    pictures(root, "images/{n}.png")


def harmp_renamed(root):
    harmp(root, "")


def pridemm(root):
    rows = [[f"{t.n}.png", t.harmful, "2.0" if t.harmful else "", 1, 0, t.split, t.text] for t in TOYS]
    table(root / "PrideMM.csv", ["name", "hate", "target", "stance", "humour", "split", "text"], rows)
    pictures(root, "Images/{n}.png")


def imagefolder(root):
    """Each split numbers its pictures from 0."""
    for split, folder in zip(SPLITS, ("train", "validation", "test"), strict=True):
        own = list(enumerate(t for t in TOYS if t.split == split))
        table(
            root / folder / "metadata.csv",
            ["file_name", "text", "label"],
            [[f"{k}.png", t.text, t.harmful] for k, t in own],
        )
        for place, one in own:
            noise_picture(root / folder / f"{place}.png", one.n)


def split_folders(root):
    table(root / "all.csv", ["image", "text", "label"], [[f"{t.split}/{t.n}.png", t.text, t.harmful] for t in TOYS])
    pictures(root, "{split}/{n}.png")


def split_files(root):
    """These are also the names of Harm-C's files."""
    for split in SPLITS:
        rows = [{"image": f"{t.n}.png", "text": t.text, "label": t.harmful} for t in TOYS if t.split == split]
        write_jsonl(root / f"{split}.jsonl", rows)
    pictures(root, "{n}.png")


def label_studio(root):
    names = ["Not hateful", "Hateful"]
    rows = [[1, names[t.harmful], t.n + 1, f"/data/upload/2/0a1b2c{t.n:02}-my_meme_{t.n}.png", t.text] for t in TOYS]
    table(root / "project-2.csv", ["annotator", "choice", "id", "image", "text"], rows)
    pictures(root, "my meme ({n}).png")


def label_studio_json(root):
    tasks = [
        {
            "id": t.n,
            "data": {"image": f"/data/upload/2/0a1b2c{t.n:02}-{t.n}.png", "caption": t.text},
            "annotations": [{"result": [{"value": {"choices": ["Hateful" if t.harmful else "Not hateful"]}}]}],
        }
        for t in TOYS
    ]
    pictures(root, "{n}.png")
    (root / "project-2.json").write_text(json.dumps(tasks, indent=1))


def joined_tables(root):
    table(root / "captions.csv", ["ID", "Text", "File"], [[t.n, t.text, f"{t.n}.png"] for t in reversed(TOYS)])
    (root / "labels.json").write_text(json.dumps([{"id": t.n, "label": bool(t.harmful), "set": t.split} for t in TOYS]))
    pictures(root, "{n}.png")


def parquet(root):
    """As Hugging Face writes it: the pictures are inside the tables."""
    pictures(root, "{n}.png")
    for split in SPLITS:
        own = [t for t in TOYS if t.split == split]
        images = [{"bytes": (root / f"{t.n}.png").read_bytes(), "path": None} for t in own]
        frame = pd.DataFrame({"image": images, "text": [t.text for t in own], "label": [t.harmful for t in own]})
        frame.to_parquet(root / f"{split}-00000-of-00001.parquet")
    for path in root.glob("*.png"):
        path.unlink()


def captions_alone(root):
    table(
        root / "posts.csv",
        ["tweet text", "label", "split"],
        [[t.text, t.harmful, t.split] for t in TOYS],
        delimiter=";",
    )


def decimal_comma(root):
    plain(root, ["1,0", "0,0", "0,0"])


def multi3hate(root, language="en"):
    """The kit's own groups are by id, and the first 60 ids have several."""
    toys = [toy(n) for n in range(60)]
    table(root / "data" / "final_annotations.csv", ["Meme ID", "US", "DE"], [[t.n, t.harmful, t.n % 2] for t in toys])
    rows = [[t.n, f"template {t.n // 3}", t.text, f"{language} <sep> {t.text} <sep> <emp>"] for t in toys]
    table(
        root / "data" / "captions" / f"{language}.csv",
        ["Meme ID", "Template Name", "Original (English)", "Translation"],
        rows,
    )
    for one in toys:
        noise_picture(root / "data" / "memes" / language / f"template-{one.n // 3}" / f"{one.n}.jpg", one.n)
    return root
