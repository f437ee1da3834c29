"""The plain recipe that the benchmark compares with: default settings, float32, and one image at a time."""

import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from memeutils.core.boxes import bounds
from memeutils.core.images import open_image, resize_between
from memeutils.evaluation.metrics import auroc
from memeutils.preprocess import siglip
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.inpaint import text_mask
from memeutils.preprocess.layout import patch_of
from memeutils.preprocess.ocr import load_easyocr
from memeutils.preprocess.patches import find_patches
from memeutils.preprocess.people import EMOTION_MARGIN, FAIRFACE_MARGIN, ZeroShotTagger, face_crop
from memeutils.preprocess.regions import Detr
from memeutils.settings import Settings
from memeutils.training.loop import Labelled, learning_schedule
from memeutils.training.network import Network


class Found(NamedTuple):
    text: str
    entities: set[str]
    objects: set[str]
    people: set[tuple[str | None, str | None]]  # perceived race and gender


class PlainPreprocessing:
    """EasyOCR and the kit's other networks at their own sizes. The resize, patches and tag lists are the kit's."""

    def __init__(self, settings: Settings) -> None:
        from facenet_pytorch import MTCNN

        warnings.filterwarnings("ignore", ".*pin_memory")  # EasyOCR asks for pinned memory on every call
        self.settings = settings
        self.use = Backends(settings)
        self.reader = load_easyocr(self.use.device, False, "en")
        self.detector = self.use.detector
        if self.detector.backend.id == "detr":
            self.detector = Detr(800, self.use.device)
        self.faces = MTCNN(keep_all=True)
        self.tagger = ZeroShotTagger(self.use.device)

    def __call__(self, image: Path, caption: str | None) -> Found:
        pixels = np.array(resize_between(open_image(image), self.settings.min_side, self.settings.max_side))
        [level], [tilted] = self.reader.detect(pixels)
        polygons = [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for x1, x2, y1, y2 in level] + tilted
        mask = text_mask(polygons, (pixels.shape[1], pixels.shape[0]))
        patches = [(x1, y1, x2, y2) for x1, y1, x2, y2 in find_patches(pixels, mask)]
        # Like the kit, it reads a captioned meme only to tell which words stand on which patch.
        if caption is None or len({patch_of(bounds(polygon), patches) for polygon in polygons}) > 1:
            read = " ".join(self.reader.recognize(pixels, level, tilted, detail=0))
            caption = read if caption is None else caption
        cleaned = Image.fromarray(cv2.inpaint(pixels, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA))
        found = self.detector(cleaned)
        count = self.settings.regions
        found.vectors(found.boxes[:count])
        faces = self.faces.detect(cleaned)[0]
        people: list[tuple[str | None, str | None]] = []
        for face in [] if faces is None else faces:
            people += self.tagger.tag(self.tagger.describe([face_crop(cleaned, face, FAIRFACE_MARGIN)]))
            self.use.emotion([face_crop(cleaned, face, EMOTION_MARGIN)])
        crops = [cleaned.crop(patch) for patch in patches]
        tags = [self.use.entities(siglip.embed_pictures([crop], self.use.device))[0] for crop in crops]
        return Found(caption, {tag for patch in tags for tag in patch}, set(found.names[:count]) - {""}, set(people))


def plain_training(network: Network, train: Labelled, val: Labelled) -> float:
    """Whole batches, padded to full length, through torch's default AdamW. It returns the best validation AUROC."""
    model, settings, device = network.model, network.settings, network.device
    batcher = replace(network.batcher, reads=replace(network.model_class.reads, padding=True))
    best = 0.0
    optimiser = torch.optim.AdamW(network.parameter_groups(), weight_decay=settings.weight_decay)
    steps = settings.epochs * math.ceil(len(train.examples) / settings.batch_size)
    schedule = learning_schedule(optimiser, settings, steps)
    for _ in range(settings.epochs):
        model.train()
        for batch in torch.randperm(len(train.examples)).split(settings.batch_size):
            output = model(batcher([train.examples[index] for index in batch]).to(device))
            loss = F.binary_cross_entropy_with_logits(output.logits, train.labels.gold[batch].to(device))
            (loss + output.loss).backward()
            nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        model.eval()
        with torch.no_grad():
            scores = torch.cat([model(batch.to(device)).logits.cpu() for batch in batcher.loader(val.examples)])
        gold = val.labels.gold.numpy().ravel()
        best = max(best, auroc(gold, scores.numpy().ravel(), np.ones((1, len(gold))))[0])
    return best
