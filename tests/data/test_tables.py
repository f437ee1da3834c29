"""Tables as people save them, and messages that quote no caption."""

import csv
import io
import json
import unicodedata

import pytest
from helpers import command, noise_picture, own_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import TOYS, WORDS, captions, plain, posts, table
from openpyxl import Workbook

from memeutils import UserError, load_dataset
from memeutils.data import tables


def saved_table(folder, labels, separator=",", encoding="utf-8", header="image,text,label", before="", newline="\n"):
    rows = [f"{n}.png{separator}café number {n}{separator}{labels[n % len(labels)]}" for n in range(30)]
    for n in range(30):
        noise_picture(folder / "pictures" / f"{n}.png", n)
    (folder / "table.csv").write_bytes(
        (before + newline.join([header.replace(",", separator), *rows, ""])).encode(encoding)
    )
    return folder


seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def described(folder):
    return {(meme.image.name, meme.caption, meme.labels) for meme in load_dataset("", folder).memes}


def test_an_excel_file_whose_names_lost_their_zeros_reads_like_the_csv(tmp_path):
    clean, book = described(own_folder(tmp_path)), Workbook()
    book.active.append(["My memes"])
    book.active.append([" Image", "TEXT", "Label "])
    for image, text, label in list(csv.reader((tmp_path / "memes.csv").read_text().splitlines()))[1:]:
        book.active.append([int(image[:3]), text, float(label)])
        book.active.append([])
    (tmp_path / "memes.csv").unlink()
    book.create_sheet("empty")
    book.save(tmp_path / "memes.xlsx")
    assert described(tmp_path) == clean

    noise_picture(tmp_path / "07.jpg", 99)
    with pytest.raises(UserError, match="7 could be any of"):
        described(tmp_path)
    book["empty"].append(["more"])
    book.save(tmp_path / "memes.xlsx")
    with pytest.raises(UserError, match="several filled sheets"):
        described(tmp_path)
    (tmp_path / "memes.xlsx").write_bytes(b"PK cut short")
    with pytest.raises(UserError, match="memes.xlsx is damaged"):
        described(tmp_path)


def test_names_in_any_script_are_found_and_macos_files_are_not(tmp_path):
    table = own_folder(tmp_path) / "memes.csv"
    table.write_text(table.read_text().replace("000.png", "猫 café.png"), encoding="utf-8")
    (tmp_path / "000.png").rename(tmp_path / unicodedata.normalize("NFD", "猫 café.png"))
    (tmp_path / "._memes.csv").write_bytes(b"\0\5")
    assert len(described(tmp_path)) == 30


cell = st.text("abcé€ ,;\t\"'|=<$\n", min_size=1, max_size=12).filter(lambda text: text.strip() and " \n" not in text)


@seeded
@given(
    st.lists(st.tuples(cell, cell), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "sep={}\n", "A title\n\n"]),
)
def test_any_saved_table_reads_back(tmp_path_factory, rows, separator, encoding, ending, top):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "table.csv"
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([(" Image", "TEXT "), (), *rows, ("", "")])
    path.write_bytes((top.format(separator) + text.getvalue()).replace("\n", ending).encode(encoding))
    read = tables.read_table(path, {"image": ["image"], "text": ["text"]})
    assert [(row.text("image"), row.text("text")) for row in read] == [(a.strip(), b.strip()) for a, b in rows]


def test_a_broken_json_array_is_refused_at_its_line(tmp_path):
    (tmp_path / "memes.json").write_text('[\n{"text": "a", "label": 0},\n{"text": "b" "label": 1}\n]')
    with pytest.raises(UserError, match="memes.json line 3 is not valid JSON"):
        load_dataset("folder", tmp_path)


def test_a_json_array_under_a_comment_is_refused_at_that_line(tmp_path):
    (tmp_path / "memes.json").write_text('// my memes\n[{"text": "a", "label": 0}]')
    with pytest.raises(UserError, match="memes.json line 1 is not valid JSON"):
        load_dataset("", tmp_path)


def test_a_column_of_nested_lists_is_left_out(tmp_path):
    rows = [{"text": t.text, "label": t.harmful, "boxes": [[0, 0, 9, 9], [1, 1, 5, 5]]} for t in TOYS]
    (tmp_path / "memes.json").write_text(json.dumps(rows))
    data = load_dataset("folder", tmp_path)
    assert len(data.memes) == len(TOYS) and data.unused_columns == ("boxes",)


@pytest.mark.parametrize(
    "form",
    [
        {"separator": ";", "encoding": "cp1252", "newline": "\r\n"},
        {"separator": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "header": " File Name,CAPTION ,Label"},
        {"separator": ";", "before": "sep=;\nMy memes, 2026\n\n", "newline": "\n;;\n"},
        {"labels": ["No", " TRUE"]},
        {"labels": ["0.00E+00", "1.0"]},
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    clean = load_dataset("", saved_table(tmp_path / "clean", ["0", "1"]))
    assert [len(clean.splits[name]) for name in ("train", "val", "test")] in ([20, 4, 6], [22, 2, 6])
    assert (
        load_dataset("", saved_table(tmp_path / "other", **{"labels": ["0", "1"]} | form)).fingerprint
        == clean.fingerprint
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label", "verdict", "no label column"),
        ("number 7,1", "number 7,maybe", "line 9 has an unknown label in the column label"),
        ("number 7", "number, 7", "line 9 has more cells"),
        ("\n7.png", "\n../../7.png", "outside the data folder"),
        ("\n7.png", "\n8.png", "more than once: 8.png"),
    ],
)
def test_a_wrong_table_exits_2_with_the_cause(tmp_path, capsys, old, new, message):
    table = saved_table(tmp_path, ["0", "1"]) / "table.csv"
    table.write_text(table.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    status, printed, error = command(capsys, "check", tmp_path)
    assert (status, printed) == (2, []) and message in error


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


@pytest.mark.parametrize("name", ["", "folder"])
@pytest.mark.parametrize("text", ["", "\n", "[]"])
def test_an_empty_json_file_is_named_but_does_not_spoil_a_table_beside_it(name, text, tmp_path):
    (tmp_path / "memes.json").write_text(text)
    with pytest.raises(UserError, match="no rows in memes.json"):
        load_dataset(name, tmp_path)
    posts().to_json(tmp_path / "posts.json", orient="records")
    assert len(load_dataset(name, tmp_path).memes) == 30
