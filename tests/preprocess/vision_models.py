"""Tiny random vision models of several architectures."""

import torch
import transformers

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 48, "patch_size": 8}


KINDS = {"CLIP": "CLIP", "Dinov2": "Bit", "Siglip": "Siglip", "Siglip2": "Siglip2", "ViTMAE": "ViT"}  # and processors


def saved(kind, folder, dtype=torch.float32):
    torch.manual_seed(0)
    sizes = SIZES
    if kind in ("CLIP", "Siglip", "Siglip2"):
        sizes = {"vision_config": sizes, "text_config": sizes | {"vocab_size": 9}}
    model = transformers.AutoModel.from_config(getattr(transformers, f"{kind}Config")(**sizes))
    model.to(dtype).save_pretrained(folder)
    size = {"size": {"height": 48, "width": 48}, "do_center_crop": False}
    if kind == "Siglip2":
        size = {"patch_size": 8, "max_num_patches": 40}
    getattr(transformers, f"{KINDS[kind]}ImageProcessor")(**size).save_pretrained(folder)
    return str(folder)
