"""What `memeutils check` reports."""

import pytest
from helpers import command
from layouts import plain
from PIL import Image

import memeutils
from memeutils import UserError, load_dataset
from memeutils.data import audit_dataset


@pytest.mark.slow
def test_mostly_missing_images_are_counted_and_stop_training_unless_allowed(root, capsys):
    plain(root, split=lambda one: one.split)
    for n in (1, 2, 3, 4):
        (root / f"{n}.png").unlink()
    arguments = ["train", "--data-dir", root, "--system", "constant"]
    status, _, error = command(capsys, *arguments)
    assert status == 2 and "4 of 30 images" in error and command(capsys, *arguments, "-p", "allow_missing", 1)[0] == 0
    with pytest.raises(UserError, match="allow_missing"):
        memeutils.train("constant", load_dataset("", root))
    for n in range(6, 30):
        (root / f"{n}.png").unlink()
    summary = audit_dataset("", root).summary()
    assert "28 of 30 images are missing" in summary and "Usable memes with labels: 2 of 30" in summary


def test_check_says_why_an_image_is_unreadable(root):
    Image.new("1", (10_000, 9_000)).save(plain(root) / "3.png")
    assert "3.png has over 80 million pixels" in audit_dataset("", root).summary()


def test_check_reports_templates_across_splits_and_a_class_that_a_split_lacks(root, capsys):
    plain(root, ["none", "cat"] * 9 + ["none"] * 12, split=lambda one: one.split)
    Image.open(root / "0.png").save(root / "29.png", compress_level=1)
    [found] = command(capsys, "check", root)[1]
    assert found["templates_across_splits"] == [["0.png", "29.png"]] and not found["duplicates_across_splits"]
    assert found["classes_lacking"] == {"train": [], "val": ["cat"], "test": ["cat"]}
