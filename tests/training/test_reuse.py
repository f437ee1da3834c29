"""When a stored run is reused, what a run is called, and what happens to one that is in the way."""

import itertools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, own_folder

import memeutils
from memeutils.core import cache
from memeutils.evaluation import by_system
from memeutils.evaluation.store import Store, load_run
from memeutils.models.systems import SYSTEMS
from memeutils.settings import FIELDS
from memeutils.training.plan import plan
from memeutils.training.train import train_or_reuse

RELEASE = Path(__file__).parents[1] / "released" / "ba5bd22"
ONE_OF_EACH = list({row.model: name for name, row in reversed(SYSTEMS.items()) if "-c" not in name}.values())


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return memeutils.load_dataset("", own_folder(tmp_path / "data"))


def written(folder="outputs"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("system", "name", "value"),
    [
        ("bert", "mu", 0.5),
        ("constant", "mu", 0.5),
        ("constant", "epochs", 2),
        ("bert", "regions", 3),
        ("tfidf", "epochs", 2),
    ],
)
def test_a_setting_that_is_not_read_gives_a_notice_and_no_new_run(system, name, value, data, tiny, capsys):
    arguments = ["train", "--data-dir", "data", "--system", system, "-p", "encoder", tiny]
    first, before = command(capsys, *arguments)[1], written()
    _, second, error = command(capsys, *arguments, "-p", name, value)
    assert first == second and written() == before and f"{name}: not read by {system}" in error.replace("encoder, ", "")


def test_a_setting_names_only_the_runs_that_read_it(data, tiny, capsys):
    runs = memeutils.sweep(["constant", "tfidf", "bert"], data, encoder=tiny, penalty=2, epochs=1)
    assert [run.experiment.slug.split(",")[1:] for run in runs] == [[], ["penalty=2.0"], ["epochs=1"]]
    assert "not read" not in capsys.readouterr().err
    for found in (runs, memeutils.load_runs("outputs")):
        assert {name.partition("@")[0] for name in by_system(found)} == {"constant", "tfidf", "bert"}
    more = memeutils.sweep("tfidf", data, encoder=tiny, penalty=3)
    assert list(by_system(runs + more))[-1].endswith("penalty=3.0")
    assert plan("ensemble", "woah", overrides={"augment_copies": 2, "mu": 1}).slug == "augment_copies=2"


def another_value(name, now):
    setting = FIELDS[name]
    if "choices" in setting.metadata:
        return {"augment": "t", "detector": "detr"}.get(name) or next(
            x for x in setting.metadata["choices"] if x != now
        )
    return not now if setting.type is bool else now + "x" if setting.type is str else now // 2 or 1 - now * 2


@pytest.mark.slow
@pytest.mark.parametrize("system", ONE_OF_EACH)
def test_what_a_system_is_said_to_ignore_changes_none_of_its_scores(system, demo_targets, tiny, tmp_path):
    few = replace(demo_targets, splits={split: memes[12:18] for split, memes in demo_targets.splits.items()})
    plain = plan(system, few, "quick", 0, {"encoder": tiny, "epochs": 1, "batch_size": 2, "warmup_steps": 0})
    changes = {name: another_value(name, getattr(plain.settings, name)) for name in plain.ignored - {"encoder"}}
    other = replace(plain, settings=replace(plain.settings, **changes))
    first, second = (train_or_reuse(item, few, tmp_path / out) for item, out in ((plain, "a"), (other, "b")))
    assert len(changes) > 10 and first.record["key"] == second.record["key"]
    assert first.scores() == pytest.approx(second.scores(), abs=1e-6)


def test_the_precision_and_a_local_tokenizer_are_part_of_the_key(data, tiny, capsys):
    words = Path(shutil.copytree(tiny, "encoder")) / "tokenizer.json"

    def scores(precision):
        return memeutils.train("bert", data, encoder="encoder", precision=precision).scores(), capsys.readouterr().err

    (full, _), (half, error) = scores("float32"), scores("bfloat16")
    assert not np.array_equal(full, half) and "changed: precision" in error
    words.write_text(words.read_text().replace('"cat"', '"kitten"'))
    swapped, error = scores("bfloat16")
    assert not np.array_equal(half, swapped) and "changed: tokenizer" in error


def test_a_setting_that_is_newer_than_a_run_does_not_make_it_stale_but_a_new_default_does(data, tiny, capsys):
    memeutils.train("bert", data, encoder=tiny)
    [path] = Path("outputs").rglob("seed0.json")
    stored = json.loads(path.read_text())
    del stored["experiment"]["settings"]["clip"]
    for more, expected in (({}, "reusing"), ({"clip": 5}, "changed: clip")):
        stored["experiment"]["settings"] |= more
        path.write_text(json.dumps(stored))
        memeutils.train("bert", data, encoder=tiny)
        assert expected in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("system", ["dismultihate", "ensemble"])
def test_what_the_release_stored_is_moved_aside_whole(system, demo, tiny, tmp_path, capsys):
    values = {"encoder": tiny, "epochs": 1, "epoch_steps": 1}
    planned, out = plan(system, demo, "quick", 0, values), tmp_path / "out"
    results, model = Store(out, "demo").record_path(planned).parent, Store(out, "demo").path("models", planned)
    for earlier in ("earlier/1", "earlier/2"):
        shutil.rmtree(model, ignore_errors=True)
        shutil.copytree(RELEASE / "results" / system, results, dirs_exist_ok=True)
        shutil.copytree(RELEASE / "models" / system, model)
        members = ["vlbert-w", "vlbert-w-e", "vlbert-w-rg"] if system == "ensemble" else []
        run = memeutils.sweep([*members, system], demo, out, **values)[-1]
        assert len(run.ids()) == 27 and f"the run in {out / earlier}" in capsys.readouterr().err
        for kind, place in {"results": results, "models": model}.items():
            for path in filter(Path.is_file, (then := RELEASE / kind / system).rglob("*")):
                assert (
                    out / earlier / place.relative_to(out) / path.relative_to(then)
                ).read_bytes() == path.read_bytes()
    assert len(load_run(out / "earlier/1" / results.relative_to(out) / "seed0.json").ids()) == 6


def test_a_model_with_frozen_layers_gives_its_stored_validation_scores_in_bfloat16_too(data, tiny):
    run = memeutils.train("bert", data, encoder=tiny, trained_layers=1, precision="bfloat16")
    predictor = memeutils.Predictor(run.model_folder)
    scores = [predictor(meme.image, meme.caption)["scores"]["positive"] for meme in data.splits["val"]]
    assert scores == pytest.approx(run.scores("val")[:, 1], abs=2e-7)


def test_compare_gives_each_systems_difference_from_the_baseline(data, tiny):
    runs = memeutils.sweep(["tfidf", "constant"], data, encoder=tiny)
    table = memeutils.compare(runs, baseline="constant")
    assert table.filter(like="tfidf", axis=0)["difference"].item() == 50
    assert np.isnan(table.loc["constant", "difference"])
    with pytest.raises(memeutils.UserError, match="Unknown baseline 'tf-idf'"):
        memeutils.compare(runs, baseline="tf-idf")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["seed0.csv", "seed0.json", "seed0.npz", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", ["missing", "half", "last line", "last digit"])
def test_a_run_or_model_with_a_file_cut_short_is_trained_again(name, damage, data, tiny):
    values = {"encoder": tiny, "epochs": 1, "use_regions": False, "use_entities": False, "use_demographics": False}
    first = memeutils.train("dismultihate", data, **values)
    whole = (path := next(Path("outputs").rglob(name))).read_bytes()
    path.write_bytes(whole[: {"half": len(whole) // 2, "last line": whole[:-1].rfind(b"\n") + 1}.get(damage, -2)])
    if damage == "missing":
        path.unlink()
    if path.suffix in (".csv", ".npz"):
        with pytest.raises(memeutils.UserError, match="cannot be read"):
            memeutils.load_runs("outputs")
    again = memeutils.train("dismultihate", data, **values)
    assert again.predictions.equals(first.predictions) and again.arrays.keys() == first.arrays.keys()
    assert path.suffix == ".json" and name != "tokenizer.json" or path.stat().st_size == len(whole)


def test_a_cache_entry_with_any_byte_changed_is_never_misread(empty_cache):
    entry = {"names": ["cat"], "vectors": np.arange(6.0), "extra": np.ones(3)}
    cache.store("regions", "key", entry)
    whole = (path := next(cache.cache_dir().rglob("*.npz"))).read_bytes()
    for place, change in itertools.product(range(len(whole)), (1, 128)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ change]) + whole[place + 1 :])
        assert str(cache.load("regions", "key")) in ("None", str(entry))


def test_adding_a_target_column_gives_a_run_with_targets(data):
    memeutils.train("tfidf", data)
    table = pd.read_csv("data/memes.csv")
    table.assign(about=table["label"].map({0: "dogs", 1: "cats"})).to_csv("data/memes.csv", index=False)
    run = memeutils.train("tfidf", memeutils.load_dataset("", "data", target_column="about"))
    assert len(run.record["data"]["targets"]) == 30


def test_each_call_gives_its_own_notices(data, capsys):
    memeutils.train("tfidf", data)
    capsys.readouterr()
    for _ in range(2):
        memeutils.train("tfidf", data)
        assert capsys.readouterr().err.count("reusing the finished run") == 1


def test_every_setting_is_read_by_some_system():
    assert not set.intersection(*(set(plan(name, "folder").ignored) for name in SYSTEMS))
