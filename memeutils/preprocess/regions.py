"""Regions: a detector's boxes, and an appearance vector for any box from that detector's own feature map."""

import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from memeutils.core.backend import RESNET_WIDTH, Backend
from memeutils.core.boxes import as_boxes, clip, rescale
from memeutils.core.devices import for_inference, mixed_precision
from memeutils.core.files import file_revision
from memeutils.core.images import scale
from memeutils.core.threads import loaded_once
from memeutils.core.weights import DETR, load_whole, pretrained, read_checkpoint, revision

FASTER_RCNN_FILE = "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"
MIN_NAMED_SCORE = 0.7  # a detection's class is named only from this score up
PAPERS_DETECTOR = "the papers' Faster R-CNN"


class Detections(NamedTuple):
    """A detector returns this for one picture."""

    boxes: np.ndarray  # best first, in the pixels of the picture that was given
    names: list[str]
    vectors: Callable[[np.ndarray], np.ndarray]  # (n, 4) boxes of that picture -> (n, width)
    precomputed: np.ndarray | None = None  # the boxes' vectors, if they came with them


def imagenet_tensor(picture: Image.Image) -> torch.Tensor:
    from torchvision.transforms.functional import normalize, to_tensor

    return normalize(to_tensor(picture), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def roi_pooling(feature_map: torch.Tensor, picture: Image.Image) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that averages a (1, width, h, w) feature map over any boxes of the picture, by RoIAlign."""
    from torchvision.ops import roi_align

    def vectors(boxes: np.ndarray) -> np.ndarray:
        cells = torch.from_numpy(rescale(boxes, picture.size, (feature_map.shape[3], feature_map.shape[2])))
        return roi_align(feature_map.cpu(), [cells], output_size=1, aligned=True).flatten(1).numpy()

    return vectors


class Detr:
    """DETR always proposes 100 boxes, so a picture of nothing still has regions."""

    def __init__(self, size: int, device: str, bfloat16: bool = False) -> None:
        self.size, self.device, self.bfloat16 = size, device, bfloat16
        self.backend = Backend("detr", f"{revision(DETR)} at {size} px", PAPERS_DETECTOR, RESNET_WIDTH)
        self.lock = threading.Lock()  # one thread at a time, or the hook would catch another thread's feature map

    @loaded_once
    def network(self) -> Any:
        from transformers import DetrForObjectDetection

        return for_inference(pretrained(DetrForObjectDetection, DETR), self.device, self.bfloat16)

    @torch.no_grad()
    def __call__(self, picture: Image.Image) -> Detections:
        from torchvision.ops import box_convert

        resized = scale(picture, min(self.size / min(picture.size), self.size * 5 / 3 / max(picture.size)))
        maps: list[torch.Tensor] = []  # the hook catches the last feature map
        with (
            self.lock,
            self.network.model.input_projection.register_forward_pre_hook(lambda _, inputs: maps.extend(inputs)),
            mixed_precision(self.device, self.bfloat16),
        ):
            found = self.network(pixel_values=torch.stack([imagenet_tensor(resized).to(self.device)]))
        logits, centred, feature_map = (part.float().cpu() for part in (found.logits[0], found.pred_boxes[0], maps[0]))
        scores, classes = logits.softmax(-1)[:, :-1].max(-1)  # the last class is "no object"
        order = scores.argsort(descending=True, stable=True)
        boxes = rescale(box_convert(centred[order], "cxcywh", "xyxy").numpy(), (1, 1), picture.size)
        names = [self.network.config.id2label[int(classes[i])] if scores[i] >= MIN_NAMED_SCORE else "" for i in order]
        return Detections(clip(boxes, picture.size), names, roi_pooling(feature_map, picture))


class FasterRcnn:
    """This is torchvision's COCO detector. The vectors come from the last feature map of its ResNet."""

    def __init__(self, path: Path, size: int, device: str) -> None:
        self.path, self.size, self.device = path, size, device
        name = f"torchvision Faster R-CNN ({file_revision(path)}) at {size} px"
        self.backend = Backend("faster-rcnn", name, PAPERS_DETECTOR, RESNET_WIDTH)

    @loaded_once
    def network(self) -> Any:
        network = self.empty_network(self.size)
        load_whole(network, {_current_key(key): value for key, value in read_checkpoint(self.path).items()}, self.path)
        return network.to(self.device).eval()

    @staticmethod
    def empty_network(size: int) -> Any:
        from torchvision.models.detection import FasterRCNN
        from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
        from torchvision.ops import FrozenBatchNorm2d

        backbone = resnet_fpn_backbone(  # the COCO weights were trained with an epsilon of 0
            backbone_name="resnet50", weights=None, norm_layer=lambda width: FrozenBatchNorm2d(width, eps=0.0)
        )
        return FasterRCNN(backbone, 91, min_size=size, max_size=size * 5 // 3, box_score_thresh=0.0)

    @torch.no_grad()
    def __call__(self, picture: Image.Image) -> Detections:
        from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights as Weights
        from torchvision.transforms.functional import to_tensor

        network = self.network  # these are the steps of its `forward`, which does not return the feature maps
        images, _ = network.transform([to_tensor(picture).to(self.device)])
        maps = network.backbone.body(images.tensors)
        pyramid = network.backbone.fpn(maps)
        proposals, _ = network.rpn(images, pyramid)
        detections, _ = network.roi_heads(pyramid, proposals, images.image_sizes)
        [found] = network.transform.postprocess(detections, images.image_sizes, [(picture.height, picture.width)])
        classes = Weights.COCO_V1.meta["categories"]
        names = [
            classes[label] if score >= MIN_NAMED_SCORE else ""
            for label, score in zip(found["labels"], found["scores"], strict=True)
        ]
        [(height, width)] = images.image_sizes
        feature_map = maps["3"][..., : math.ceil(height / 32), : math.ceil(width / 32)]  # without the padding
        return Detections(as_boxes(found["boxes"].cpu().numpy()), names, roi_pooling(feature_map, picture))


def _current_key(key: str) -> str:
    """The published file is older than torchvision's present names for three kinds of convolution."""
    stem, _, tensor = key.rpartition(".")
    if stem == "rpn.head.conv":
        return f"{stem}.0.0.{tensor}"
    return f"{stem}.0.{tensor}" if stem.rpartition(".")[0].endswith(("inner_blocks", "layer_blocks")) else key
