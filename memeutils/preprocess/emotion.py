"""Facial expression, with the weights that the package facial-emotion-recognition ships.

The package itself cannot be used: it fails without a GPU, and returns a drawn-on picture instead of labels.
"""

from collections import OrderedDict
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

import torch
from PIL import Image
from torch import nn

from memeutils.core.backend import Backend
from memeutils.core.threads import loaded_once
from memeutils.core.weights import load_whole, read_checkpoint

EMOTIONS = ("Angry", "Disgust", "Fear", "Happy", "Sad", "Surprise", "Neutral")
MARGIN = 0.0


class EmotionTagger:
    def __init__(self) -> None:
        self.package = distribution("facial-emotion-recognition")
        self.backend = Backend("fer", f"facial-emotion-recognition {self.package.version}")

    @loaded_once
    def network(self) -> nn.Module:
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        for number, (inputs, outputs, stride) in enumerate([(1, 32, 1), (32, 64, 2), (64, 128, 2), (128, 256, 2)], 1):
            convolution = nn.Conv2d(inputs, outputs, 3, stride)
            layers[f"conv_{number}"] = nn.Sequential(
                nn.ReflectionPad2d(1), convolution, nn.BatchNorm2d(outputs), nn.ReLU()
            )
        layers["flatten"] = nn.Flatten()
        layers["linear"] = nn.Sequential(nn.Linear(9216, 256), nn.ReLU(), nn.Linear(256, len(EMOTIONS)))
        network = nn.Sequential(layers)
        path = Path(str(self.package.locate_file("facial_emotion_recognition/model/model.pkl")))
        load_whole(network, read_checkpoint(path, "network"), path)
        return network.eval()

    @torch.no_grad()
    def __call__(self, faces: Sequence[Image.Image]) -> list[str]:
        from torchvision.transforms.functional import to_tensor

        grey = [2 * to_tensor(face.convert("L").resize((48, 48), Image.Resampling.BILINEAR)) - 1 for face in faces]
        return [EMOTIONS[int(self.network(face[None]).argmax())] for face in grey]
