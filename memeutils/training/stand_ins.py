"""The `paper` profile's gate: it does not let a stand-in pass for the paper's part without the user's word."""

import sys
from collections.abc import Sequence

from memeutils.data import Dataset
from memeutils.evaluation import Experiment
from memeutils.messages import UserError
from memeutils.preprocess import Pipeline
from memeutils.training.architectures import ARCHITECTURES, checkpoint_file
from memeutils.training.systems import SYSTEMS

REPLACEMENTS = {  # by stage: the file that would replace its stand-in, and where to get it
    "ocr": "craft_mlt_25k.pth and english_g2.pth, from the releases of github.com/JaidedAI/EasyOCR",
    "text removal": "DeepFillv2 no longer runs; big-lama.pt (releases of github.com/Sanster/models) is the nearest",
    "patches": "*.entity.jsonl, from github.com/aggarwalpiush/HateMemeDetection (FHM's images only)",
    "regions": "<image>.npy, such as MMF's features_2020_10_01.tar.gz for FHM (github.com/facebookresearch/mmf)",
    "faces": "box_annos.race.json, linked from github.com/HimariO/HatefulMemesChallenge (FHM's images only)",
    "perceived race and gender": "res34_fair_align_multi_7_20190809.pt, linked from github.com/dchen236/FairFace",
    "entities": "*.entity.jsonl, from github.com/aggarwalpiush/HateMemeDetection, or -p entities google",
    "VL-BERT": "vl-bert-large-e2e.model, linked from github.com/jackroos/VL-BERT",
    "similar images": "no file was published; use -p similar google with your own key",
}


def check_stand_ins(experiments: Sequence[Experiment], dataset: Dataset, allowed: bool) -> None:
    """List the stand-ins of the `paper` profile's experiments, and stop unless they are allowed."""
    found: dict[str, str] = {}
    for experiment in (experiment for experiment in experiments if experiment.profile == "paper"):
        architecture, settings = SYSTEMS[experiment.system].architecture, experiment.settings
        if ARCHITECTURES[architecture].sees and "regions" not in found:
            found |= Pipeline(settings).describe(dataset.memes)
        if ARCHITECTURES[architecture].takes_checkpoint and not checkpoint_file(architecture, settings):
            found["VL-BERT"] = f"{settings.encoder} on frozen region features (stand-in for the pre-trained model)"
        if "i" in settings.augment and settings.similar != "google":
            found["similar images"] = f"similar = {settings.similar} (stand-in for the Vision API)"
    lines = [
        f"- {stage}: {name}\n    instead: {REPLACEMENTS[stage]}" for stage, name in found.items() if "stand-in" in name
    ]
    if not lines:
        return
    listing = "\n".join(["The paper profile would use these stand-ins:", *lines])
    if not allowed:
        raise UserError(f"{listing}\nPut the files under --assets, or accept the stand-ins with --allow-stand-ins.")
    print(listing, file=sys.stderr)
