"""Small data sets and models that several of these files share."""

from dataclasses import replace

import pytest
import torch
import transformers
from helpers import own_folder

import memeutils


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    """A folder whose captions give the label away, and a run of `tfidf` on it."""
    folder = own_folder(tmp_path_factory.mktemp("own") / "data", 40)
    return folder, memeutils.train("tfidf", memeutils.load_dataset("", folder), folder.parent / "out")


def cut_down(dataset):
    """Six memes of each split, of several classes."""
    return replace(dataset, splits={split: memes[:: len(memes) // 6][:6] for split, memes in dataset.splits.items()})


@pytest.fixture(scope="session")
def few(demo):
    return cut_down(demo)


@pytest.fixture(scope="session")
def few_targets(demo_targets):
    return cut_down(demo_targets)


@pytest.fixture(scope="session")
def vision_models(tmp_path_factory):
    """The folders of two tiny random picture encoders of the same width."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    folders = [tmp_path_factory.mktemp("vision") for _ in range(2)]
    for seed, folder in enumerate(folders):
        torch.manual_seed(seed)
        transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(folder)
        transformers.BitImageProcessor(size={"height": 32, "width": 32}, do_center_crop=False).save_pretrained(folder)
    return [str(folder) for folder in folders]
