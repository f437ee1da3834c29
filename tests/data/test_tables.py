"""Quotation marks, limits, and messages that quote no caption."""

import json
import unicodedata
import zipfile

import pandas as pd
import pytest
from helpers import command
from layouts import TOYS, WORDS, plain, table

from memeutils import UserError, load_dataset
from memeutils.data import limits

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def captions(folder):
    return [meme.caption for meme in sorted(load_dataset("", folder).memes, key=lambda meme: int(meme.id))]


def posts():
    return pd.DataFrame({"text": [t.text for t in TOYS], "label": [t.harmful for t in TOYS]})


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("text_first", [False, True])
@pytest.mark.parametrize(
    "changed",
    [
        {4: '"opens', 14: 'closes"'},
        {4: '"opens', 5: 'closes"', 9: '"both"'},
        {4: '"never closed'},
        {4: '"hi" she said'},
    ],
)
def test_an_unquoted_table_keeps_its_rows_and_its_quotation_marks(separator, text_first, changed, tmp_path):
    texts = [changed.get(t.n, t.text) for t in TOYS]
    rows = [["label", "text"], *([str(t.harmful), texts[t.n]] for t in TOYS)]
    (tmp_path / "posts.tsv").write_text("\n".join(separator.join(row[::-1] if text_first else row) for row in rows))
    assert captions(tmp_path) == texts


def test_quoted_captions_may_span_lines_but_may_not_swallow_rows(tmp_path):
    texts = ["top, left\nbottom, right", 'say "hi"', *(t.text for t in TOYS[2:])]
    table(tmp_path / "posts.csv", ["label", "text"], [[t.harmful, texts[t.n]] for t in TOYS])
    assert captions(tmp_path) == texts
    mixed = (tmp_path / "posts.csv").read_text().replace(texts[4], '"opens').replace(texts[14], 'closes"')
    (tmp_path / "posts.csv").write_text(mixed)
    with pytest.raises(UserError, match="line 7 opens a quotation.*line 17"):
        captions(tmp_path)


def test_accents_spaces_and_ids_read_alike_however_they_are_written(tmp_path):
    rows = [[f"{t.n}.0", unicodedata.normalize("NFD", f"café\xa0{t.text}"), t.harmful] for t in TOYS]
    table(tmp_path / "posts.csv", ["id", "text", "label"], rows)
    assert captions(tmp_path) == [f"café {t.text}" for t in TOYS]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(("limit", "fits"), [("MAX_ROWS", 30), ("MAX_COLUMNS", 2), ("MAX_CELLS", 90)])
def test_each_format_is_read_up_to_a_limit_and_refused_past_it(kind, limit, fits, tmp_path, monkeypatch):
    WRITERS[kind](posts(), tmp_path / f"posts.{kind}")
    monkeypatch.setattr(limits, limit, fits)
    assert len(captions(tmp_path)) == 30
    monkeypatch.setattr(limits, limit, fits * 6 // 10)
    with pytest.raises(UserError, match=f"over the limit of .* {limit[4:].lower()}"):
        captions(tmp_path)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_wide_table_and_a_long_caption_are_read_but_a_longer_one_is_refused(kind, tmp_path):
    frame = pd.DataFrame({f"a_measure_of_number_{n}": [0] * 12 for n in range(900)}).join(posts())
    frame.loc[0, "text"] = "a" * limits.MAX_CHARACTERS
    WRITERS[kind](frame, tmp_path / f"posts.{kind}")
    assert captions(tmp_path) == list(frame["text"])
    frame.loc[0, "text"] += "a"
    WRITERS[kind](frame[["text", "label"]], tmp_path / f"posts.{kind}")
    with pytest.raises(UserError, match="its text is over the limit of 20,000 characters"):
        captions(tmp_path)


def test_text_that_parquet_stores_once_counts_each_time(tmp_path, monkeypatch):
    posts().assign(text="a" * 5000).to_parquet(tmp_path / "posts.parquet")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(UserError, match="over the limit"):
        captions(tmp_path)


def test_several_tables_share_the_limits(tmp_path, monkeypatch):
    posts()[:20].to_csv(tmp_path / "train.csv", index=False)
    posts()[20:].to_csv(tmp_path / "test.csv", index=False)
    monkeypatch.setattr(limits, "MAX_CELLS", 50)
    with pytest.raises(UserError, match="over the limit of 50 cells"):
        captions(tmp_path)


def test_a_folder_or_zip_that_is_too_large_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "memes.zip", "w") as archive:
        archive.write(plain(tmp_path / "memes") / "labels.csv")
    monkeypatch.setattr(limits, "MAX_FOLDER_BYTES", 1000)
    for name in ("memes", "memes.zip"):
        with pytest.raises(UserError, match=f"{name} is over the limit"):
            load_dataset("", tmp_path / name)


def with_row(row, labels=("0", "1")):
    lines = [f"{t.n}.png,{t.text},{labels[t.n % len(labels)]},{t.split}" for t in TOYS]
    return "\n".join(["image,text,label,split", *lines[:7], row, *lines[8:]])


SECRET = "kettle parrot ladder muffin"
MISTAKES = {
    "comma": ("csv", with_row("7.png,kettle, parrot,1"), "line 9"),
    "comma and named classes": ("csv", with_row("7.png,kettle,parrot,train", ["benign", "rude"]), "line 9"),
    "commas in the label": ("csv", with_row('7.png,1,"kettle, parrot",train'), "line 9"),
    "label": ("csv", with_row(f"7.png,cats,{SECRET},train", ["none", "cats", "dogs"]), "line 9"),
    "split": ("csv", with_row(f"7.png,x,1,{SECRET}"), "line 9"),
    "image": ("csv", with_row(f"{SECRET},7.png,1,train"), "line 9"),
    "long image": ("csv", with_row(f"{'kettle' * 60}1,7.png,1,train"), "line 9"),
    "image outside": ("csv", with_row(f"/{SECRET},x,1,train"), "line 9"),
    "swapped columns": ("csv", with_row("").replace("text,label", "label,text"), "column label"),
    "no header": ("csv", "\n".join(f"{t.n}.png,{t.text},{t.harmful}" for t in TOYS), "no header"),
    "no header, short": (
        "csv",
        "\n".join(f"{word},{'rude' if 'e' in word else 'kind'}" for word in WORDS),
        "no header",
    ),
    "only captions": ("csv", "\n".join(WORDS), "no label column"),
    "id": ("csv", "\n".join(["id,image,label", *(f"{SECRET},{t.n}.png,{t.harmful}" for t in TOYS)]), "column id"),
    "open quote": ("csv", with_row(f'7.png,"{SECRET}, x,1,train'), "line 9"),
    "json": ("jsonl", json.dumps({"text": "x", "label": 0}) + f'\n{{"text": {SECRET}}}', "line 2"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_no_message_quotes_a_caption(mistake, tmp_path, capsys):
    suffix, text, place = MISTAKES[mistake]
    (plain(tmp_path) / "labels.csv").unlink()
    (tmp_path / f"labels.{suffix}").write_text(text)
    _, printed, error = command(capsys, "check", tmp_path)
    said = json.dumps(printed) + error
    assert place in said and not any(word in said for word in WORDS)
