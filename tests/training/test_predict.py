import shutil

import pytest
from helpers import command

from memeutils import UserError
from memeutils.prediction import Predictor, predict
from memeutils.session import Session

SHORT = {"epochs": 1, "epoch_steps": 2}


def trained(system, data, tmp_path, **overrides):
    """A run, and its model after a move."""
    session = Session(profile="quick", out_dir=str(tmp_path / "out"), overrides=SHORT | overrides)
    run = session.run(system.split(","), data)[-1]
    moved = shutil.move(session.model_folder(run), tmp_path / "moved")
    shutil.rmtree(tmp_path / "out")
    return run, moved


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


def test_an_ensemble_is_a_saved_model_too(tiny, demo_targets, tmp_path):
    run, folder = trained("vlbert-w,vlbert-w-e,u-vlbert-w,ensemble", demo_targets, tmp_path, encoder=tiny)
    meme = demo_targets.splits["test"][0]
    found = Predictor(folder)(meme.image, meme.caption)
    assert list(found["scores"].values()) == pytest.approx(run.scores()[0], abs=1e-5)
    assert [name in found["labels"] for name in run.classes] == list(run.decisions()[0])


def test_the_command_takes_folders_reads_the_text_and_names_what_it_cannot_read(tiny, demo, tmp_path, capsys):
    (tmp_path / "words.txt").write_text("cat\ncoffee\n")
    overrides = {"encoder": tiny, "vocabulary": str(tmp_path / "words.txt"), "entities_per_patch": 1}
    _, model = trained("dismultihate", demo, tmp_path, **overrides)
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
