"""What is refused before the long work: a run that cannot succeed, and a stand-in that the user has not accepted."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from memeutils.augment.augmenter import SOURCES
from memeutils.core.backend import Backend
from memeutils.core.messages import UserError, some
from memeutils.core.outputs import check_writable
from memeutils.core.weights import MINILM
from memeutils.data import Dataset
from memeutils.evaluation.spec import RunSpec
from memeutils.evaluation.store import Store
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline
from memeutils.preprocess.picture_encoder import VGG16_FILE
from memeutils.settings import Settings
from memeutils.training.build import checkpoint_file, new_network, starting_weights
from memeutils.training.inputs import prepare_for
from memeutils.training.plan import needs_pipeline
from memeutils.training.vectors import vectors_for

REPLACEMENTS = {  # by stage: the file that would replace its stand-in, and where to get it
    "ocr": "craft_mlt_25k.pth and english_g2.pth, from the releases of github.com/JaidedAI/EasyOCR",
    "text removal": "DeepFillv2 no longer runs; big-lama.pt (releases of github.com/Sanster/models) is the nearest",
    "patches": "*.entity.jsonl, from github.com/aggarwalpiush/HateMemeDetection (FHM's images only)",
    "regions": "<image>.npy, or for FHM MMF's features_2020_10_01.tar.gz, unpacked (github.com/facebookresearch/mmf)",
    "faces": "box_annos.race.json, linked from github.com/HimariO/HatefulMemesChallenge (FHM's images only)",
    "perceived race and gender": "res34_fair_align_multi_7_20190809.pt, linked from github.com/dchen236/FairFace",
    "entities": "*.entity.jsonl, from github.com/aggarwalpiush/HateMemeDetection, or -p entities google",
    "similar images": "no file was published; use -p similar google with your own key",
    "picture vector": f"{VGG16_FILE}, torchvision's ImageNet weights",
}


def check_run(spec: RunSpec, dataset: Dataset, out: Path) -> None:
    """The folders, the weights and the encoder are checked, and a user's model is tried on two memes."""
    system, settings = spec.system, spec.settings
    if SYSTEMS[system].members:
        raise UserError(f"{system} is made of other systems' runs. Train it with `memeutils train` or `sweep`.")
    check_output_folder(out, dataset)
    check_complete(dataset, settings)
    if dataset.parts and settings.assets and needs_pipeline(SYSTEMS[system].model, settings):
        _check_file_names(dataset, settings)
    starting_weights(system, settings)
    if Store(out, dataset.name).path("models", spec).exists():
        return  # then the pictures have been preprocessed before
    if SYSTEMS[system].own:
        network = new_network(system, settings, [0.5] * len(dataset.outputs))
        network.predict(list(prepare_for(network.model_class, dataset.memes[:2], settings)[0].values()))
    elif spec.grid or checkpoint_file(system, settings) or settings.encoder != MINILM:
        new_network(system, settings, [0.5])  # it refuses a size, a checkpoint or an encoder that does not fit
        prepare_for(SYSTEMS[system].model, [], settings)  # and this a back end that cannot be had


def _check_file_names(dataset: Dataset, settings: Settings) -> None:
    """Published tags and features know a picture by its file's name alone, so two parts must not share one."""
    pipeline = Pipeline(settings)
    published = {Path(name).stem for names in pipeline.backends.files.facts.values() for name in names}
    in_parts = {(meme.image.stem, meme.id.partition("/")[0]) for meme in dataset.used}
    shared = [name for name, count in Counter(name for name, _ in in_parts).items() if count > 1]
    clashes = sorted(name for name in shared if name in published or pipeline.precomputed)
    if clashes:
        raise UserError(
            f"Several of the data sets have pictures called {some(clashes, 3)}, which the files under --assets "
            "cannot tell apart. Rename one set's pictures, or leave those files out."
        )


def check_complete(dataset: Dataset, settings: Settings) -> None:
    lost, listed = dataset.lost
    if lost > listed / 10 and not settings.allow_missing:
        raise UserError(
            f"{lost} of {listed} images are missing or unreadable ({some(dataset.left_out, 3)}). Put them under "
            f"{dataset.root}, or go on without those memes with -p allow_missing true."
        )
    for part in dataset.parts:
        if not any(meme.id.startswith(f"{part}/") for meme in dataset.splits["test"]):
            raise UserError(f"{part} has no usable test meme. Check it with `memeutils check`, or raise limit.")


def check_output_folder(out: Path, dataset: Dataset) -> None:
    if any(out.resolve().is_relative_to(folder.resolve()) for folder in dataset.folders):
        raise UserError(
            f"The output folder {out} lies inside the data folder, which is never changed. Choose another --out."
        )
    check_writable(out)


def check_stand_ins(specs: Sequence[RunSpec], dataset: Dataset, allowed: bool) -> None:
    """List the stand-ins of the `paper` profile's runs, and stop unless they are allowed."""
    found: dict[str, Backend] = {}
    instead = dict(REPLACEMENTS)
    for spec in {spec.name: spec for spec in specs if spec.profile == "paper"}.values():
        model, settings = SYSTEMS[spec.system].model, spec.settings
        if needs_pipeline(model, settings) and "regions" not in found:
            found |= Pipeline(settings).backends.by_stage(dataset.memes)
        if vectors := vectors_for(model, settings):
            found |= vectors.backends()
        weights = model.published
        if weights and weights.files and not weights.required and not checkpoint_file(spec.system, settings):
            found[weights.title] = Backend("encoder", settings.encoder, "the pre-trained weights")
            instead[weights.title] = f"{weights.files[0]}, from {weights.source}"
        if "i" in settings.augment and settings.similar != "google":
            found["similar images"] = replace(SOURCES[settings.similar], stands_in_for="the Vision API")
    lines = []
    for stage, backend in found.items():
        if backend.stands_in_for:
            lines.append(f"- {stage}: {backend}\n    instead: {instead[stage]}")
    if not lines:
        return
    listing = "\n".join(["The paper profile would use these stand-ins:", *lines])
    if not allowed:
        raise UserError(f"{listing}\nPut the files under --assets, or accept the stand-ins with --allow-stand-ins.")
    print(listing, file=sys.stderr)


def find_files(specs: Sequence[RunSpec], dataset: Dataset) -> None:
    """Look up every published file that the runs will use, so that the unused ones can be named beforehand."""
    described = False
    for spec in {spec.system: spec for spec in specs}.values():
        model, settings = SYSTEMS[spec.system].model, spec.settings
        vectors_for(model, settings)
        if model.published:
            model.published.find(settings.checkpoint, settings.assets)
        if needs_pipeline(model, settings) and not described:
            described = bool(Pipeline(settings).describe(dataset.memes))
