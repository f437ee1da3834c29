"""Input as people really have it, and seeded property tests."""

import csv
import io
import unicodedata
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import fake_prepared, noise_picture, own_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from PIL import Image, ImageDraw
from transformers import AutoTokenizer

from memeutils import UserError
from memeutils.core import boxes, images
from memeutils.core.images import open_image
from memeutils.data import Meme, limits, load_dataset, tables
from memeutils.models.tokens import tokenize, vlbert_layout
from memeutils.settings import Settings
from memeutils.viz import gallery
from memeutils.viz.style import as_png, use_style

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


@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "I;16", "1", "animated", "WEBP"])
def test_every_kind_of_picture_opens_as_it_looks(mode, tmp_path):
    picture, path = Image.new("RGB", (40, 30), "white"), tmp_path / "wrong extension.jpg"
    picture.paste("black", (0, 0, 20, 30))
    if mode == "animated":
        picture.save(path, "GIF", save_all=True, append_images=[Image.new("RGB", (40, 30), "red")])
    elif mode == "I;16":
        Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257).save(path, "PNG")
    else:
        picture.save(path, "WEBP", lossless=True) if mode == "WEBP" else picture.convert(mode).save(path, "TIFF")
    assert np.array_equal(open_image(path), picture)


@pytest.mark.parametrize("ink", ["black", "white"])
def test_text_on_a_clear_ground_stays_legible(ink, tmp_path):
    picture = Image.new("RGBA", (80, 30))
    ImageDraw.Draw(picture).text((5, 5), "HELLO", fill=ink, font_size=20)
    picture.save(tmp_path / "clear.png")
    assert np.ptp(open_image(tmp_path / "clear.png")) > 250


def test_input_past_a_limit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    Image.new("1", (10_000, 9_000)).save(tmp_path / "huge.png")
    monkeypatch.setattr(images, "_to_rgb", None)
    with pytest.raises(UserError, match="over 80 million pixels"):
        open_image(tmp_path / "huge.png")
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", "0" * 2000)
    (tmp_path / "long.csv").write_text("a\n" * 1000)
    for name in ("bomb.xlsx", "long.csv"):
        with pytest.raises(UserError, match="over the limit"):
            tables.read_table(tmp_path / name, {})


def test_a_caption_of_markup_and_maths_is_drawn_as_it_is(tmp_path):
    use_style()
    figure = gallery.memes([Meme("a", noise_picture(tmp_path / "a.png", 0), caption := r"=$\x$ <b>", ("$^$",))], True)
    assert as_png(figure) and figure.axes[0].get_xlabel() == caption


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


corner = st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted)
box = st.tuples(corner, corner).map(lambda sides: (sides[0][0], sides[1][0], sides[0][1], sides[1][1]))
size = st.tuples(st.integers(1, 999), st.integers(1, 999))


@seeded
@given(box, box, size, size)
def test_box_arithmetic_agrees_with_counting_pixels(a, b, old, new):
    def painted(corners):
        grid, (x1, y1, x2, y2) = np.zeros((40, 40), bool), map(int, corners)
        grid[y1:y2, x1:x2] = True
        return grid

    assert boxes.overlap(a, b)[0] == (painted(a) & painted(b)).sum() and boxes.area(a)[0] == painted(a).sum()
    assert np.array_equal(painted(boxes.mirror(a, 40)[0]), painted(a)[:, ::-1])
    assert boxes.area(boxes.clip(a, old))[0] == painted(a)[: old[1], : old[0]].sum()
    assert boxes.rescale(boxes.rescale(a, old, new), new, old)[0] == pytest.approx(a, abs=1e-3)


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return AutoTokenizer.from_pretrained(tiny)


@seeded
@given(st.lists(st.integers(0, 2), max_size=30), st.integers(0, 3), st.integers(8, 40), st.integers(0, 20))
def test_every_token_keeps_its_box_whatever_is_cut(tokenizer, homes, people, max_tokens, tag_tokens):
    """The word says where it must be linked: a, b and c stand on patches 0, 1 and 2."""
    caption, links = "".join(f"{'abc'[home]} " for home in homes), tuple(home for home in homes for _ in "  ")
    meme = fake_prepared(caption, patches=3, people=people, caption_patches=links)
    meme = replace(meme, entities=(("cat",), ("dog",), ("cup",)))
    chosen = Settings(max_tokens=max_tokens, tag_tokens=tag_tokens)
    found = tokenize(vlbert_layout(meme, chosen), tokenizer, chosen)
    assert len(found.ids) == len(found.links) == len(found.segments) <= max_tokens
    for word, link in zip(tokenizer.convert_ids_to_tokens(found.ids), found.links, strict=True):
        expected = {"a": 1, "cat": 1, "b": 2, "dog": 2, "c": 3, "cup": 3, "[CLS]": 1, "[SEP]": 1}.get(word)
        assert link == expected if expected else 4 <= link < 4 + people
