"""The end-to-end VL-BERT's eyes: a Caffe-style ResNet-101 that gives any box an appearance vector."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck
from torchvision.ops import FrozenBatchNorm2d, roi_align

BGR_MEAN = (102.9801, 115.9465, 122.7717)


def _stage(inputs: int, width: int, blocks: int, stride: int, dilation: int = 1) -> nn.Sequential:
    """Unlike torchvision's, it strides in the first 1 x 1 convolution and dilates every block."""
    shortcut = nn.Sequential(nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), FrozenBatchNorm2d(4 * width))
    first = Bottleneck(inputs, width, downsample=shortcut, dilation=dilation, norm_layer=FrozenBatchNorm2d)
    first.conv1.stride = (stride, stride)
    rest = [Bottleneck(4 * width, width, dilation=dilation, norm_layer=FrozenBatchNorm2d) for _ in range(blocks - 1)]
    return nn.Sequential(first, *rest)


def caffe_pixels(rgb: Tensor) -> Tensor:
    """(3, height, width) RGB from 0 to 255 -> BGR less its mean."""
    return rgb.flip(0).float() - torch.tensor(BGR_MEAN, device=rgb.device)[:, None, None]


class RegionResNet(nn.Module):
    """The batch norms, the stem and the first stage are frozen. The rest is fine-tuned, as in the paper."""

    def __init__(self) -> None:
        super().__init__()
        parts: OrderedDict[str, nn.Module] = OrderedDict(
            conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False).requires_grad_(False),
            bn1=FrozenBatchNorm2d(64),
            relu=nn.ReLU(),
            pool=nn.MaxPool2d(3, 2, 1),
            layer1=_stage(64, 64, 3, stride=1).requires_grad_(False),
            layer2=_stage(256, 128, 4, stride=2),
            layer3=_stage(512, 256, 23, stride=2),
        )
        self.backbone = nn.Sequential(parts)
        self.roi_head_feature_extractor = _stage(1024, 512, 3, stride=1, dilation=2)

    def appearance(self, pictures: Sequence[Tensor], boxes: Sequence[Tensor]) -> Tensor:
        """Some pictures' Caffe pixels, and (n, 4) boxes for each -> (all boxes, 2048)."""
        found = []
        for pixels, own in zip(pictures, boxes, strict=True):  # they differ in size, so each goes through alone
            cells = roi_align(self.backbone(torch.stack([pixels])), [own], 14, 1 / 16, sampling_ratio=1)
            found.append(self.roi_head_feature_extractor(cells).mean(dim=(2, 3)))
        return torch.cat(found)

    def forward(self, pictures: Sequence[Tensor], boxes: Tensor, mask: Tensor) -> Tensor:
        real = [own[there] for own, there in zip(boxes, mask, strict=True)]
        found = self.appearance([caffe_pixels(picture) for picture in pictures], real)
        vectors = boxes.new_zeros(*mask.shape, found.shape[1])
        vectors[mask] = found.to(vectors.dtype)
        return vectors
