import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import command, noise_picture, own_folder, write_jsonl

import memeutils
from memeutils import UserError
from memeutils.data.demo import collage, view
from memeutils.prediction import Predictor, predict
from memeutils.preprocess import ocr
from memeutils.session import Session

SHORT = {"epochs": 1, "epoch_steps": 2}


def trained(system, data, tmp_path, **overrides):
    """A run, and its model after a move."""
    session = Session(profile="quick", out_dir=str(tmp_path / "out"), overrides=SHORT | overrides)
    run = session.run(system.split(","), data)[-1]
    moved = shutil.move(run.model_folder, tmp_path / "moved")
    shutil.rmtree(tmp_path / "out")
    return run, moved


@pytest.mark.slow
@pytest.mark.parametrize(
    "system",
    ["constant", "tfidf", "fusion", "dismultihate-released", "dismultihate-named", "visualbert", "vilbert", "villa"]
    + ["cnn-text", "vlbert-w-rg-e"],
)
def test_a_moved_model_gives_a_raw_image_the_score_of_its_stored_run(system, tiny, demo, tmp_path):
    run, folder = trained(system, demo, tmp_path, encoder=tiny, trained_layers=1)
    predictor = Predictor(folder)
    for meme, stored in list(zip(demo.splits["test"], run.scores(), strict=True))[12:15]:
        found = predictor(meme.image, meme.caption)
        assert found["scores"] == pytest.approx(dict(zip(demo.classes, stored, strict=True)), abs=1e-5)
    [why] = predict(folder, meme.image, text="oh a cat", explain=tmp_path / "why")
    why = why["explanation"]
    effects = {
        kind: any(abs(x["score without"] - why["score"]) > 1e-10 for x in why[kind]) for kind in ("words", "picture")
    }
    assert all(effects.values()) if system not in ("constant", "tfidf") else why["picture"] == []
    assert ("target" in found) == system.startswith("dismultihate")
    if system.endswith("named"):
        assert found["target"]["name"] == ["cat", "coffee", "rocket"][found["target"]["unit"]]


@pytest.mark.slow
def test_an_ensemble_is_a_saved_model_too(tiny, few_targets, tmp_path):
    run, folder = trained("vlbert-w,vlbert-w-e,u-vlbert-w,ensemble", few_targets, tmp_path, encoder=tiny)
    meme = few_targets.splits["test"][0]
    found = Predictor(folder)(meme.image, meme.caption)
    assert list(found["scores"].values()) == pytest.approx(run.scores()[0], abs=1e-5)
    assert [name in found["labels"] for name in run.classes] == list(run.decisions()[0])


@pytest.mark.slow
def test_the_command_takes_folders_reads_the_text_and_names_what_it_cannot_read(tiny, demo, few, tmp_path, capsys):
    (tmp_path / "words.txt").write_text("cat\ncoffee\n")
    overrides = {"encoder": tiny, "vocabulary": str(tmp_path / "words.txt"), "entities_per_patch": 1}
    _, model = trained("dismultihate", few, tmp_path, **overrides)
    (tmp_path / "words.txt").unlink()  # the model carries its own
    (folder := tmp_path / "new memes").mkdir()
    for meme in demo.splits["test"][:2]:
        shutil.copy(meme.image, folder)
    (folder / "cut.png").write_bytes(b"\x89PNG")
    (folder / "._cut.png").write_bytes(b"")
    status, [first, second], error = command(capsys, "predict", folder, "--model", model)
    assert status == 2 and "cut.png is damaged" in error and "._cut" not in error and "no basis for moderating" in error
    assert demo.splits["test"][0].caption.split()[-1] in first["text"].lower() and first["entities"][0] == "cat"
    assert command(capsys, "predict", second["image"], "--model", model)[1] == [second]


def test_a_model_never_sends_images_to_google_unasked(tiny, demo, tmp_path):
    _, folder = trained("constant", demo, tmp_path, encoder=tiny, entities="google")
    with pytest.raises(UserError, match="-p entities google"):
        Predictor(folder)


def test_predict_takes_a_table_and_its_text_stays_text(own, tmp_path, capsys):
    noise_picture(tmp_path / "img" / "a.png", 0)
    rows = ["My memes", "ID;File;Caption", "07;img/a.png;=cat+1", "8;;@dog é", "9;gone.png;cat"]
    (table := tmp_path / "t.csv").write_text("\r\n".join(rows), "cp1252")
    arguments = ["predict", table, "--model", own[1].model_folder, "--submission", tmp_path / "s.csv", "--csv"]
    status, found, error = command(capsys, *arguments, tmp_path / "scores.csv")
    assert status == 2 and "gone.png" in error and "1 of 3 captions have no picture" in error
    sheet = pd.read_csv(tmp_path / "scores.csv", dtype={"id": str})
    assert sheet[["id", "text", "label"]].values.tolist() == [
        ["07", "'=cat+1", "positive"],
        ["8", "'@dog é", "negative"],
    ]
    assert list(sheet["score positive"]) == pytest.approx([row["scores"]["positive"] for row in found])
    assert pd.read_csv(tmp_path / "s.csv")[["id", "label"]].values.tolist() == [[7, 1], [8, 0]]
    assert "files to score" in command(capsys, *arguments, table)[2] and "Caption" in table.read_text("cp1252")
    table.write_text("id,text\n1,a cat\n2,\n")
    assert "line 3 has no image and no text" in command(capsys, *arguments, tmp_path / "scores.csv")[2]


@pytest.mark.slow
def test_predict_loads_the_reader_once_for_a_folder(own, tmp_path, monkeypatch, empty_cache):
    made, plain = [], ocr.RapidOcr.__init__
    monkeypatch.setattr(ocr.RapidOcr, "__init__", lambda self: made.append(plain(self)))
    for seed in range(3):
        noise_picture(tmp_path / "new" / f"{seed}.png", seed)
    assert len(memeutils.predict(own[1].model_folder, tmp_path / "new", ocr="rapidocr")) == 3 and len(made) == 1


def test_a_run_on_fhm_leaves_the_challenges_submission(tmp_path):
    rows = [{"id": f"{n:05}", "img": f"img/{n}.png", "text": f"{'cat' if n % 2 else 'dog'} {n}"} for n in range(40)]
    for number, row in enumerate(rows):
        noise_picture(tmp_path / "data" / row["img"], number)
    labelled = [row | {"label": number % 2} for number, row in enumerate(rows)]
    for name, part in {"train": labelled[:30], "dev_seen": labelled[30:36], "test_unseen": rows[36:]}.items():
        write_jsonl(tmp_path / "data" / f"{name}.jsonl", part)
    run = memeutils.train("tfidf", memeutils.load_dataset("", tmp_path / "data"), tmp_path / "out")
    [file] = (tmp_path / "out" / "submissions").rglob("test_unseen.csv")
    table = pd.read_csv(file)
    assert list(table) == ["id", "proba", "label"] and table[["id", "label"]].values.tolist() == [
        [n, n % 2] for n in range(36, 40)
    ]
    memeutils.predict(run.model_folder, tmp_path / "data" / "test_unseen.jsonl", submission=tmp_path / "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again.csv"), table, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("system", ["dismultihate", "fusion"])
def test_an_explanation_points_at_the_word_and_the_object_that_make_the_label(system, demo, tmp_path):
    rng = random.Random(0)
    collage([[view(name, (256, 176), rng)] for name in ("gravel", "chelsea")], gutter=4)[0].save(tmp_path / "m.png")
    model = memeutils.train(system, demo, tmp_path / "out").model_folder
    cat = next(meme.image for meme in demo.splits["val"] if meme.targets == ("cat",))
    [kind], [rude], [beside_gravel] = (
        memeutils.predict(model, image, text=f"look at this truly {word}", explain=tmp_path / "why")
        for image, word in ((cat, "lovely"), (cat, "awful"), (tmp_path / "m.png", "awful"))
    )
    why = json.loads((tmp_path / "why" / "m.json").read_text())
    assert why["score"] == pytest.approx(beside_gravel["scores"]["teasing"], abs=1e-5)
    of_kind, of_rude = (np.array([word["effect"] for word in x["explanation"]["words"]]) for x in (kind, rude))
    assert of_rude.argmax() == 4 and of_rude[4] > max(0, of_kind[4])  # the rude word raises the score most
    whole, gravel, cat = (part["effect"] for part in why["picture"][:3])
    assert cat > 0 and cat > gravel


@pytest.mark.slow
def test_regions_from_another_encoder_of_the_same_width_are_refused(vision_models, tiny, tmp_path, capsys):
    ours, other = vision_models
    data = memeutils.load_dataset("", own_folder(tmp_path / "data", 14))
    light = {"entities": "off", "demographics": "off", "emotion": "off", "inpaint": "off", "encoder": tiny}
    run = memeutils.train("dismultihate", data, tmp_path / "out", picture_encoder=ours, epochs=1, **light)
    meme = data.splits["test"][0]

    arguments = ["predict", meme.image, "--text", meme.caption, "--model", run.model_folder, "-p", "picture_encoder"]
    status, printed, error = command(capsys, *arguments, other)
    assert (status, printed) == (2, []) and "cannot read those from" in error
    [found] = command(capsys, *arguments, shutil.copytree(ours, tmp_path / "a copy"))[1]
    assert found["scores"]["positive"] == pytest.approx(run.scores()[0, 1], abs=1e-5)

    network = memeutils.load_model(run.model_folder)
    right, wrong = (memeutils.prepare(data, picture_encoder=name, **light)[meme.id] for name in (ours, other))
    assert network.predict([right])[0].item() == pytest.approx(run.scores()[0, 1], abs=1e-5)
    with pytest.raises(UserError, match="these memes were prepared with"):
        network.predict([wrong])
