import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import command, own_folder
from PIL import Image

from memeutils import UserError
from memeutils.data import load_dataset
from memeutils.evaluation import load_runs
from memeutils.models.systems import SYSTEMS
from memeutils.training import train
from memeutils.training.cluster import task_resources
from memeutils.training.custom import add_system
from memeutils.training.plan import plan_all
from memeutils.training.sweep import sweep


def test_systems_by_seeds_by_folds_is_one_sweep_and_finished_runs_are_skipped(tmp_path, tiny, capsys, monkeypatch):
    arguments = ["sweep", "--data-dir", own_folder(tmp_path / "data"), "--out", tmp_path / "out", "--folds", 2]
    arguments += ["--systems", "constant,bert,vilbert-cc", "--seeds", "0,1", "-p", "encoder", tiny, "-p", "epochs", 1]
    status, [first], _ = command(capsys, *arguments)
    assert status == 0 and len(load_runs(tmp_path / "out" / "results")) == 8 and len(first["runs"]) == 4
    assert "cc_original" in first["needs_checkpoint"]["vilbert-cc"]
    monkeypatch.setattr(train, "_train", None)
    assert command(capsys, *arguments)[:2] == (0, [first])


def test_a_failed_run_is_reported_and_the_rest_go_on(tmp_path, tiny):
    add_system("broken", lambda encoder, outputs: 1 / 0, use_regions=False, use_entities=False, use_demographics=False)
    data = load_dataset("", own_folder(tmp_path / "data"))
    done = sweep(plan_all(["broken", "constant"], "folder", "cpu", [0], {"encoder": tiny}), data, tmp_path / "out")
    assert [run.experiment.system for run in done.runs] == ["constant"]
    with pytest.raises(RuntimeError, match="broken.*division by zero"):
        done.check()
    with pytest.raises(UserError, match="kit's own"):
        add_system("bert", print)


def test_a_gpu_task_on_ray_gets_its_share_of_the_cores():
    head, workers = {"CPU": 4.0}, [{"CPU": 32.0, "GPU": 4.0}, {"CPU": 16.0, "GPU": 1.0}]
    assert task_resources([head, *workers]) == {"num_gpus": 1, "num_cpus": 8}
    assert task_resources([head, {"CPU": 16.0}]) == {"num_cpus": 4}


@pytest.mark.slow
def test_two_ray_nodes_share_the_images_give_the_local_results_and_outlast_a_node(tmp_path, tiny, vision_models):
    """Ray runs only inside a network namespace of this test's own, which has nothing but a loopback device."""
    pytest.importorskip("ray")
    private = ["unshare", "--net", "--map-root-user"]
    if not (shutil.which("ip") and shutil.which("unshare")) or subprocess.run([*private, "true"]).returncode:
        pytest.skip("a network namespace cannot be made here")
    data = own_folder(tmp_path / "data", 16)
    shutil.copy(data / "001.png", data / "013.png")  # the same file under another caption
    Image.open(data / "002.png").save(data / "014.png", compress_level=1)  # the same pixels in another file
    script = [sys.executable, Path(__file__).with_name("ray_cluster.py"), data, tiny, vision_models[0], tmp_path]
    inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", *script]
    done = subprocess.run([*private, *inside], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["ended midway"] and seen["failed"] == []
    assert len(seen["sent to Google"]) == len(set(seen["sent to Google"])) == 14

    # An entry that was in flight on the lost node was never stored, so no entry is stored twice.
    stored = [line.split(" ", 1) for line in (tmp_path / "stored.log").read_text().splitlines()]
    assert len({entry for _, entry in stored}) == len(stored)
    nodes = Counter(node for node, entry in stored if entry.startswith("regions"))
    assert len(nodes) == 2 and nodes.total() > 15  # the altered pictures are among them

    here, there = (load_runs(tmp_path / name / "results") for name in ("local", "ray"))
    assert [run.experiment.system for run in there] == ["dismultihate", "dismultihate", "my.Net"]
    assert there[-1].experiment.settings.own == {"gate_width": 64}
    assert all(np.array_equal(a.scores(), b.scores()) for a, b in zip(here, there, strict=True))


@pytest.mark.slow
def test_every_system_takes_a_few_steps_or_names_the_checkpoint_that_it_needs(demo, prepared, tiny, tmp_path):
    assert all(spec.settings.epoch_steps == 0 for spec in plan_all(list(SYSTEMS), demo, "quick", [0], {}))
    brief = {"encoder": tiny, "epochs": 1, "epoch_steps": 2}
    done = sweep(plan_all(list(SYSTEMS), demo, "quick", [0], brief), demo, tmp_path)
    done.check()
    assert done.waiting.keys() == {"visualbert-coco", "vilbert-cc"}
    assert {run.experiment.system for run in done.runs} == SYSTEMS.keys() - done.waiting.keys()
    assert all(np.isfinite(run.scores()).all() for run in done.runs)
