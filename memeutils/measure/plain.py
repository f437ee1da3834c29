"""The plain recipe that the benchmark compares with: default settings, float32, and one image at a time."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from memeutils.evaluation.metrics import auroc
from memeutils.images import open_image, resize_between
from memeutils.preprocess import demographics, emotion, siglip
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.faces import face_crop
from memeutils.preprocess.inpaint import text_mask
from memeutils.preprocess.ocr import load_easyocr
from memeutils.preprocess.patches import find_patches
from memeutils.preprocess.regions import Detr
from memeutils.settings import Settings
from memeutils.training.loop import Labelled, rate_factor
from memeutils.training.networks import Network


class PlainPreprocessing:
    """The same networks at their own sizes. It gets the papers' resize and the kit's patches and tag lists for free."""

    def __init__(self, settings: Settings) -> None:
        from facenet_pytorch import MTCNN

        self.settings, self.use = settings, Backends(settings)
        self.reader, self.detector = load_easyocr(self.use.device), Detr(800, self.use.device)
        self.faces, self.tagger = MTCNN(keep_all=True), demographics.ZeroShotTagger(self.use.device)

    def __call__(self, image: Path, caption: str | None) -> tuple[str, set[str]]:
        """The text and the entities. The rest is computed and dropped."""
        pixels = np.array(resize_between(open_image(image), self.settings.min_side, self.settings.max_side))
        if caption is None:
            lines = self.reader.readtext(pixels)
            polygons, caption = [line[0] for line in lines], " ".join(line[1] for line in lines)
        else:
            level, tilted = self.reader.detect(pixels)
            polygons = [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for x1, x2, y1, y2 in level[0]] + tilted[0]
        mask = text_mask(polygons, (pixels.shape[1], pixels.shape[0]))
        cleaned = Image.fromarray(cv2.inpaint(pixels, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA))
        found = self.detector(cleaned)
        found.vectors(found.boxes[: self.settings.regions])
        faces = self.faces.detect(cleaned)[0]
        for face in [] if faces is None else faces:
            self.tagger.tag(self.tagger.describe([face_crop(cleaned, face, demographics.MARGIN)]))
            self.use.emotion([face_crop(cleaned, face, emotion.MARGIN)])
        crops = [cleaned.crop((x1, y1, x2, y2)) for x1, y1, x2, y2 in find_patches(pixels, mask)]
        tags = [self.use.entities(siglip.embed_pictures([crop], self.use.device))[0] for crop in crops]
        return caption, {tag for patch in tags for tag in patch}


def plain_training(network: Network, train: Labelled, val: Labelled) -> float:
    """Whole batches, padded to full length, through torch's default AdamW. It returns the best validation AUROC."""
    model, settings, device = network.model, network.settings, network.device
    batcher, best = replace(network.batcher, full_length=True), 0.0
    optimiser = torch.optim.AdamW(network.parameter_groups(), weight_decay=settings.weight_decay)
    steps = settings.epochs * -(-len(train.examples) // settings.batch_size)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate_factor(step, steps, settings))
    for _ in range(settings.epochs):
        model.train()
        for batch in torch.randperm(len(train.examples)).split(settings.batch_size):
            output = model(batcher([train.examples[index] for index in batch]).to(device))
            (F.binary_cross_entropy_with_logits(output.logits, train.gold[batch].to(device)) + output.loss).backward()
            nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        model.eval()
        with torch.no_grad():
            scores = torch.cat([model(batch).logits.cpu() for batch in batcher.batches(val.examples, device)])
        best = max(best, auroc(val.gold.numpy().ravel(), scores.numpy().ravel(), np.ones((1, scores.numel())))[0])
    return best
