"""Each fault is tested by making it happen."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import psutil
import pytest
import torch
from helpers import command, noise_picture, own_folder, python

from memeutils import UserError, job
from memeutils.core import cache, files
from memeutils.data import load_dataset
from memeutils.evaluation import load_runs
from memeutils.training import loop
from memeutils.training.plan import plan
from memeutils.training.train import train_or_reuse

EVERY_EPOCH = """
import signal
from memeutils.training import loop
from memeutils import cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # as at a terminal; a background job would ignore it
loop.CHECKPOINT_SECONDS = 0
raise SystemExit(cli.main())
"""
KILLED = 99
KILL_AFTER = """
import os, pathlib
written, replace = [], pathlib.Path.replace
def replace_and_count(draft, path):
    replace(draft, path)
    if path.match({pattern!r}):
        written.append(path)
    if len(written) >= {writes}:
        os._exit(99)
pathlib.Path.replace = replace_and_count
"""
LIGHT = ["-p", "ocr", "rapidocr", "-p", "demographics", "off", "-p", "entities", "off", "-p", "reading_canvas", 64]


def launch(*arguments, cache=None, first=""):
    environment = (
        os.environ
        | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
        | ({"MEMEUTILS_CACHE": str(cache)} if cache else {})
    )
    words = [sys.executable, "-c", first + EVERY_EPOCH, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(words, env=environment, text=True, start_new_session=True, **pipes)


def finish(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return out, err


def wait_for(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.005)


def killed_after(writes, pattern, *arguments, cache=None):
    """Run a command that is killed just after it has written so many files of a pattern, however fast it is."""
    process = launch(*arguments, cache=cache, first=KILL_AFTER.format(writes=writes, pattern=pattern))
    _, errors = process.communicate(timeout=600)
    assert process.returncode == KILLED, errors


def stamps(folder, pattern="*"):
    return {path: path.stat().st_mtime_ns for path in folder.rglob(pattern) if path.is_file() and path.name[0] != "."}


@pytest.mark.slow
def test_a_killed_sweep_goes_on_from_its_last_epoch_and_ends_as_an_unbroken_one(tmp_path, tiny, capsys):
    arguments = ["sweep", "--data-dir", own_folder(tmp_path / "data"), "--systems", "bert", "--seeds", "0,1"]
    arguments += ["-p", "encoder", tiny, "-p", "epochs", 6, "-p", "trained_layers", 1, "--out"]
    out = tmp_path / "broken"
    killed_after(2, "seed1.partial", *arguments, out)
    done = stamps(out, "seed0.*")
    errors = command(capsys, *arguments, out)[2]
    assert "reusing the finished run" in errors and "goes on after epoch" in errors and done == stamps(out, "seed0.*")
    command(capsys, *arguments, tmp_path / "whole")
    for ours, theirs in zip(load_runs(out), load_runs(tmp_path / "whole"), strict=True):
        assert ours.predictions.equals(theirs.predictions) and ours.record["curves"] == theirs.record["curves"]
    assert len(load_runs(out)) == 2 and not any(out.rglob("*.partial"))


@pytest.mark.parametrize("name", ["seed0.partial", "seed0", "seed0.csv"])
def test_a_run_that_dies_in_the_middle_of_a_write_leaves_nothing_behind_after_the_rerun(
    name, tmp_path, tiny, monkeypatch
):
    data, out = load_dataset("", own_folder(tmp_path / "data")), tmp_path / "out"
    spec, move = plan("bert", "folder", "cpu", 0, {"encoder": tiny, "epochs": 2}), Path.replace

    def drafts():
        return [path for path in out.rglob(".*") if path.suffix != ".lock"]

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(files, "_remove", lambda path: None)  # a killed process tidies nothing
        patch.setattr(Path, "replace", lambda draft, path: sys.exit() if path.name == name else move(draft, path))
        train_or_reuse(spec, data, out)
    assert len(drafts()) == 1
    train_or_reuse(spec, data, out)
    assert not drafts() and not any(out.rglob("*.partial"))


@pytest.mark.slow
def test_killed_preprocessing_goes_on_and_two_runs_share_one_cache(tmp_path, vision_models, empty_cache, capsys):
    for number in range(8):
        noise_picture(tmp_path / "memes" / f"{number}.png", number)
    arguments = ["preprocess", tmp_path / "memes", "--json", *LIGHT, "-p", "picture_encoder", vision_models[0]]
    expected, shared = command(capsys, *arguments)[1], tmp_path / "shared"
    killed_after(2, "regions/*/*.npz", *arguments, cache=shared)
    kept = stamps(shared)
    assert len(stamps(shared / "v1" / "regions")) < 8
    both = [launch(*arguments, cache=shared) for _ in range(2)]
    for process in both:
        assert list(map(json.loads, finish(process)[0].splitlines())) == expected and len(expected) == 8
    assert kept.items() <= stamps(shared).items()


@pytest.mark.slow
def test_two_processes_that_want_one_run_train_it_once(tmp_path, tiny):
    arguments = ["train", "--data-dir", own_folder(tmp_path / "data"), "--system", "bert", "--out", tmp_path / "out"]
    both = [launch(*arguments, "-p", "encoder", tiny, cache=tmp_path / "cache") for _ in range(2)]
    (first, a), (second, b) = map(finish, both)
    assert first == second and (a + b).count("reusing") == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends a terminal's signal to a process group")
def test_ctrl_c_leaves_no_child_process(tmp_path, tiny):
    arguments = ["--data-dir", own_folder(tmp_path / "data"), "--out", tmp_path / "out", "-p", "encoder", tiny]
    process = launch("run", "--only", "08", "-p", "systems", "bert", "-p", "epochs", 5000, *arguments)
    wait_for(lambda: any((tmp_path / "out").rglob("*.partial")), process)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=120)
    assert children and not psutil.wait_procs(children, timeout=20)[1]
    assert process.returncode == 130 and "stopped" in errors and "Traceback" not in errors


@pytest.mark.slow
def test_a_full_disk_gives_a_plain_message_and_damages_nothing(tmp_path, tiny, monkeypatch, empty_cache):
    """The disk fills at each write of a run in turn, and then in the middle of a cache entry."""
    data, out = load_dataset("", own_folder(tmp_path / "data")), tmp_path / "out"
    spec = plan("bert", "folder", "cpu", 0, {"encoder": tiny, "epochs": 2})
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    expected, move = train_or_reuse(spec, data, tmp_path / "whole"), Path.replace
    for fails_at in range(4):
        writes = []

        def filling(partial, path, writes=writes, fails_at=fails_at):
            writes.append(path)
            if len(writes) > fails_at:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return move(partial, path)

        shutil.rmtree(out, ignore_errors=True)
        with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left.*Free some space"):
            patch.setattr(Path, "replace", filling)
            train_or_reuse(spec, data, out)
        assert not load_runs(out) and all(path.suffix == ".lock" for path in out.rglob(".*"))
        assert train_or_reuse(spec, data, out).predictions.equals(expected.predictions)

    def cut_short(path, **arrays):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cache.store("kind", "key", {"value": 1})
    monkeypatch.setattr(np, "savez_compressed", cut_short)
    with pytest.raises(UserError, match="No space left"):
        cache.store("kind", "key", {"value": 2})
    assert cache.load("kind", "key") == {"value": 1}


def test_a_read_only_data_folder_works_and_is_left_as_it_was(tmp_path, tiny, capsys):
    folder = own_folder(tmp_path / "data")
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    before = stamps(folder), folder.stat().st_mtime_ns  # this also holds for root, whom no permission stops
    arguments = ["--data-dir", folder, "--system", "tfidf", "--out", tmp_path / "out", "-p", "encoder", tiny]
    assert command(capsys, "train", *arguments)[0] == 0
    assert (stamps(folder), folder.stat().st_mtime_ns) == before
    folder.chmod(0o755)


@pytest.mark.slow
def test_a_failed_notebook_is_named_with_its_cell_and_cause_and_its_copy_is_kept(tmp_path, capsys, monkeypatch):
    cells = [nbformat.v4.new_code_cell(source) for source in ('out_dir = ""', "print('so far')", "1 / 0")]
    cells[0].metadata.tags = ["parameters"]
    nbformat.write(job.tidy(nbformat.v4.new_notebook(cells=cells)), tmp_path / "00_broken.ipynb")
    monkeypatch.setattr(job, "shipped", lambda name: tmp_path)
    status, _, errors = command(capsys, "run", "--out", tmp_path / "out")
    assert status == 1 and "00_broken.ipynb failed in cell [4]: ZeroDivisionError" in errors
    assert "so far\\n" in (tmp_path / "out" / "notebooks" / "00_broken.ipynb").read_text()


@pytest.mark.slow
def test_a_kernel_that_dies_is_reported_and_the_one_started_ahead_is_ended(tmp_path, capsys, monkeypatch):
    cells = [nbformat.v4.new_code_cell(source) for source in ('out_dir = ""', "import os; os._exit(1)")]
    cells[0].metadata.tags = ["parameters"]
    for name in ("00_dies.ipynb", "09_next.ipynb"):
        nbformat.write(job.tidy(nbformat.v4.new_notebook(cells=cells)), tmp_path / name)
    monkeypatch.setattr(job, "shipped", lambda name: tmp_path)
    before = set(psutil.Process().children())
    status, _, errors = command(capsys, "run", "--out", tmp_path / "out")
    assert status == 1 and "The kernel of 00_dies.ipynb stopped" in errors
    assert set(psutil.Process().children()) <= before


def test_the_cache_is_measured_and_cleared_but_paid_answers_and_other_files_stay(empty_cache, capsys):
    for kind in ("faces", cache.PAID):
        cache.store(kind, "key", {"value": 1})
    (other := cache.cache_dir().parent / "notes.txt").write_text("mine")
    [before] = command(capsys, "cache")[1]
    assert before["bytes"] == sum(path.stat().st_size for path in cache.cache_dir().rglob("*.npz")) > 0
    assert list(command(capsys, "cache", "--clear")[1][0]["kinds"]) == [cache.PAID]
    assert command(capsys, "cache", "--clear", "--paid-too")[1][0]["bytes"] == 0 and other.exists()


@pytest.mark.slow
def test_without_a_network_or_weights_it_says_what_is_missing(tmp_path):
    nothing = {
        "HF_HUB_OFFLINE": 1,
        "HF_HOME": tmp_path / "hub",
        "HF_HUB_CACHE": tmp_path / "hub",
        "MEMEUTILS_MODELS": tmp_path / "none",
    }
    errors = python("memeutils", "run", cwd=tmp_path, status=2, **nothing).stderr
    assert all(word in errors for word in ("MiniLM", "detr", "siglip2", "setup --models")) and "Running" not in errors
