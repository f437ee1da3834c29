"""What stands behind some experiments. Under `paper`, no stand-in passes for a paper's part without the user's word."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from memeutils.augment.combine import SOURCES
from memeutils.core.backend import Backend
from memeutils.core.messages import UserError
from memeutils.data import Dataset
from memeutils.evaluation import Experiment
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline, vgg
from memeutils.training.building import checkpoint_file
from memeutils.training.plans import needs_pipeline

REPLACEMENTS = {  # by stage: the file that would replace its stand-in, and where to get it
    "ocr": "craft_mlt_25k.pth and english_g2.pth, from the releases of github.com/JaidedAI/EasyOCR",
    "text removal": "DeepFillv2 no longer runs; big-lama.pt (releases of github.com/Sanster/models) is the nearest",
    "patches": "*.entity.jsonl, from github.com/aggarwalpiush/HateMemeDetection (FHM's images only)",
    "regions": "<image>.npy, or for FHM MMF's features_2020_10_01.tar.gz, unpacked (github.com/facebookresearch/mmf)",
    "faces": "box_annos.race.json, linked from github.com/HimariO/HatefulMemesChallenge (FHM's images only)",
    "perceived race and gender": "res34_fair_align_multi_7_20190809.pt, linked from github.com/dchen236/FairFace",
    "entities": "*.entity.jsonl, from github.com/aggarwalpiush/HateMemeDetection, or -p entities google",
    "similar images": "no file was published; use -p similar google with your own key",
    "picture vector": f"{vgg.FILE}, torchvision's ImageNet weights",
}


def find_files(experiments: Sequence[Experiment], dataset: Dataset) -> None:
    """Look up every published file that the experiments will use, so that the others can be named beforehand."""
    with_pipeline = []
    for experiment in {item.system: item for item in experiments}.values():
        model, settings = SYSTEMS[experiment.system].model, experiment.settings
        with_pipeline += [settings] * needs_pipeline(model, settings)
        if model.reads.vectors:
            model.reads.vectors(settings)
        if model.published:
            model.published.find(settings.checkpoint, settings.assets)
    for settings in with_pipeline[:1]:
        Pipeline(settings).describe(dataset.memes)


def check_stand_ins(experiments: Sequence[Experiment], dataset: Dataset, allowed: bool) -> None:
    """List the stand-ins of the `paper` profile's experiments, and stop unless they are allowed."""
    found: dict[str, Backend] = {}
    instead = dict(REPLACEMENTS)
    for experiment in {item.system: item for item in experiments if item.profile == "paper"}.values():
        model, settings = SYSTEMS[experiment.system].model, experiment.settings
        if needs_pipeline(model, settings) and "regions" not in found:
            found |= Pipeline(settings).backends.by_stage(dataset.memes)
        if model.reads.vectors:
            found |= model.reads.vectors(settings).backends()
        weights = model.published
        if weights and weights.files and not weights.required and not checkpoint_file(experiment.system, settings):
            found[weights.title] = Backend("encoder", settings.encoder, "the pre-trained weights")
            instead[weights.title] = f"{weights.files[0]}, from {weights.source}"
        if "i" in settings.augment and settings.similar != "google":
            found["similar images"] = replace(SOURCES[settings.similar], stands_in_for="the Vision API")
    lines = [f"- {stage}: {x}\n    instead: {instead[stage]}" for stage, x in found.items() if x.stands_in_for]
    if not lines:
        return
    listing = "\n".join(["The paper profile would use these stand-ins:", *lines])
    if not allowed:
        raise UserError(f"{listing}\nPut the files under --assets, or accept the stand-ins with --allow-stand-ins.")
    print(listing, file=sys.stderr)
