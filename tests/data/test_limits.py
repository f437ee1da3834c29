"""Input past a limit is refused."""

import zipfile

import pandas as pd
import pytest
from layouts import captions, plain, posts
from PIL import Image

from memeutils import UserError, load_dataset
from memeutils.core import images
from memeutils.core.images import open_image
from memeutils.data import limits, tables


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


def test_a_table_is_refused_by_its_size_alone(tmp_path):
    """Python takes four bytes for each character of a caption with an emoji, so a larger one may not fit in 2 GB."""
    with (tmp_path / "posts.csv").open("wb") as file:
        file.truncate(200 * 2**20 + 1)
    with pytest.raises(UserError, match="posts.csv is over the limit of 200 MB"):
        load_dataset("", tmp_path)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(("limit", "fits"), [("MAX_ROWS", 30), ("MAX_COLUMNS", 2), ("MAX_CELLS", 90)])
def test_each_format_is_read_up_to_a_limit_and_refused_past_it(kind, limit, fits, tmp_path, monkeypatch):
    WRITERS[kind](posts(), tmp_path / f"posts.{kind}")
    monkeypatch.setattr(limits, limit, fits)
    assert len(captions(tmp_path)) == 30
    monkeypatch.setattr(limits, limit, fits * 6 // 10)
    with pytest.raises(UserError, match=f"over the limit of .* {limit[4:].lower()}"):
        captions(tmp_path)


@pytest.mark.slow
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
