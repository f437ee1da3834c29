"""`preprocess --table`, and the same from Python."""

import numpy as np
import pandas as pd
import pytest
from helpers import command, noise_picture, own_folder

import memeutils

LIGHT = {"entities": "off", "demographics": "off", "emotion": "off", "ocr": "rapidocr", "reading_canvas": 64}


def preprocess(capsys, folder, table, encoder):
    settings = [word for pair in (LIGHT | {"picture_encoder": encoder}).items() for word in ("-p", *pair)]
    return command(capsys, "preprocess", folder, "--table", table, *settings)


@pytest.mark.slow
def test_a_data_set_gives_its_captions_ids_labels_and_splits(vision_models, tmp_path, capsys):
    folder = own_folder(tmp_path / "data", 20)
    assert preprocess(capsys, folder, tmp_path / "command.parquet", vision_models[0])[0] == 0
    data = memeutils.load_dataset("", folder)
    memeutils.prepare(data, table=tmp_path / "call.parquet", picture_encoder=vision_models[0], **LIGHT)
    table = pd.read_parquet(tmp_path / "command.parquet")
    pd.testing.assert_frame_equal(table, pd.read_parquet(tmp_path / "call.parquet"))
    assert table[["id", "split", "label", "text"]].to_numpy().tolist() == [
        [meme.id, split, meme.labels[0], meme.caption]
        for split in ("train", "val", "test")
        for meme in data.splits[split]
    ]
    vectors = np.stack(table["vector"])
    assert vectors.shape == (20, 16) and len(np.unique(vectors, axis=0)) == 20


@pytest.mark.slow
def test_loose_pictures_and_captions_without_labels(vision_models, tmp_path, capsys):
    folder, table = tmp_path / "pictures", tmp_path / "features.parquet"
    files = [noise_picture(folder / f"{number}.png", number) for number in range(2)]
    (folder / "broken.png").write_text("no picture")
    status, _, error = preprocess(capsys, folder, table, vision_models[0])
    assert status == 2 and "broken.png" in error and pd.read_parquet(table)["image"].tolist() == list(map(str, files))
    (folder / "memes.csv").write_text("image,text\n0.png,a cat\n1.png,a dog\n")
    assert preprocess(capsys, folder, table, vision_models[0])[0] == 0
    assert pd.read_parquet(table)["text"].tolist() == ["a cat", "a dog"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine.parquet", "never overwrites"), ("features.csv", "Parquet"), ("data/f.parquet", "inside the data folder")],
)
def test_a_wrong_table_is_refused_before_the_work(tmp_path, capsys, name, message):
    noise_picture(tmp_path / "data" / "0.png", 0)
    (tmp_path / "mine.parquet").write_text("mine")
    status, found, error = preprocess(capsys, tmp_path / "data", tmp_path / name, "unused")
    assert (status, found) == (2, []) and message in error and (tmp_path / "mine.parquet").read_text() == "mine"
