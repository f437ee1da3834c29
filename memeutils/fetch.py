"""Fetching every model beforehand into one folder, which can be copied to machines without a network."""

import shutil
from pathlib import Path

from memeutils.augment.texts import wordnet_files
from memeutils.core.files import atomic
from memeutils.core.messages import notice
from memeutils.core.weights import DETR, MINILM, NO_ENCODER, SIGLIP, fetched_dir, model_folder
from memeutils.preprocess.ocr import EASYOCR_FILES, EasyOcr, choose_ocr, easyocr_folder
from memeutils.settings import Settings


def fetch_models(folder: Path | None, settings: Settings) -> tuple[Path, list[str]]:
    """Fill the folder, and return it with the names of what it holds. Other weights come with their packages."""
    folder = (folder or fetched_dir()).resolve()
    held = []
    for name in dict.fromkeys([MINILM, DETR, SIGLIP, settings.encoder, settings.mlm, settings.picture_encoder]):
        if name != NO_ENCODER and not Path(name).is_dir():
            _copy(model_folder(name), folder / name.replace("/", "--") / model_folder(name).name)
            held.append(name)
    if isinstance(choose_ocr("auto", "cpu"), EasyOcr):
        for name in EASYOCR_FILES:
            _copy(easyocr_folder() / name, folder / "easyocr" / name)
        held.append("EasyOCR")
    wordnet = wordnet_files()
    for file in wordnet:
        _copy(file, folder / "nltk_data" / file.parent.name / file.name)
    if wordnet:
        held.append("WordNet")
    else:
        notice("WordNet could not be had, so the language model will stand in for it.")
    return folder, held


def _copy(source: Path, target: Path) -> None:
    """Copy a file or folder, following links, unless the target is already there."""
    if target.exists():
        return
    with atomic(target) as partial:
        if source.is_dir():
            shutil.copytree(source, partial)
        else:
            shutil.copyfile(source, partial)
