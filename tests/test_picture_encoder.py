import numpy as np
import pytest
import torch
import transformers
from helpers import noise_picture
from PIL import Image

import memeutils
from memeutils import UserError
from memeutils.core.weights import SIGLIP
from memeutils.preprocess import Pipeline, siglip
from memeutils.preprocess.picture_encoder import PictureEncoder, vision_tower
from memeutils.settings import resolve
from memeutils.training import plan

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 48, "patch_size": 8}
KINDS = {"CLIP": "CLIP", "Dinov2": "Bit", "Siglip": "Siglip"}  # and the processor of each


def saved(kind, folder):
    torch.manual_seed(0)
    sizes = SIZES if kind == "Dinov2" else {"vision_config": SIZES, "text_config": SIZES | {"vocab_size": 9}}
    transformers.AutoModel.from_config(getattr(transformers, f"{kind}Config")(**sizes)).save_pretrained(folder)
    size = {"size": {"height": 48, "width": 48}, "do_center_crop": False}
    getattr(transformers, f"{KINDS[kind]}ImageProcessor")(**size).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("side", [0, 32, 64])
@pytest.mark.parametrize("kind", KINDS)
def test_any_vision_model_gives_regions_that_follow_their_boxes_at_any_size(kind, side, tmp_path):
    encoder = PictureEncoder(saved(kind, tmp_path), "cpu", side=side)
    picture = Image.open(noise_picture(tmp_path / "a.png", 0))
    found = encoder(picture)
    changed = picture.copy()
    changed.paste("red", (0, 0, 32, 24))
    moved = np.linalg.norm(found.vectors(found.boxes) - encoder(changed).vectors(found.boxes), axis=1)
    assert found.vectors(found.boxes).shape == (14, encoder.backend.width) == (14, 32)
    assert found.boxes[:2].tolist() == [[0, 0, 64, 48], [0, 0, 32, 24]] and moved[1:5].argmax() == 0


def test_in_bfloat16_the_pooling_head_is_converted_once_and_stays_near_float32(tmp_path):
    name, picture = saved("Siglip", tmp_path), Image.open(noise_picture(tmp_path / "a.png", 0))
    full, half = (PictureEncoder(name, "cpu", half)(picture) for half in (False, True))
    assert vision_tower(name, "cpu", True).head.attention.in_proj_weight.dtype == torch.bfloat16
    cosines = (siglip.unit(full.vectors(full.boxes)) * siglip.unit(half.vectors(half.boxes))).sum(axis=1)
    assert cosines.min() > 0.999


@pytest.mark.parametrize(("profile", "side"), [("cpu", 224), ("quick", 128)])
def test_the_whole_picture_is_siglips_own_embedding_and_serves_the_entities_too(profile, side, demo, empty_cache):
    meme, pipeline = demo.memes[0], Pipeline(resolve(profile, {"precision": "float32"}))
    prepared = pipeline.prepare(meme.image, meme.caption)
    theirs = siglip.embed_pictures([prepared.cleaned()], "cpu", side)
    assert siglip.unit(prepared.features().whole) == pytest.approx(theirs, abs=2e-3)
    assert "cat" in prepared.entities[0] and "patch_vectors" not in pipeline.clock.images


@pytest.mark.parametrize("system", ["dismultihate", "fusion"])
def test_a_model_keeps_its_encoder_even_for_memes_that_were_prepared_with_another(
    system, demo, prepared, tiny, tmp_path
):
    values = {"picture_encoder": saved("Dinov2", tmp_path / "dino"), "encoder": tiny, "epochs": 1, "limit": 20}
    run = memeutils.train(system, demo, tmp_path / "out", use_caption=False, use_entities=False, **values)
    meme = next(meme for meme in demo.memes if meme.id == run.ids()[0])
    assert "dino" in " ".join(run.record["backends"].values())
    assert memeutils.Predictor(run.model_folder)(meme.image, meme.caption)["scores"]["teasing"] == pytest.approx(
        run.scores()[0, 1], abs=1e-5
    )
    assert memeutils.load_model(run.model_folder).predict([prepared[meme.id]])[0].item() == pytest.approx(
        run.scores()[0, 1], abs=1e-5
    )


def test_a_text_model_is_refused(tiny):
    with pytest.raises(UserError, match="no vision model"):
        PictureEncoder(tiny, "cpu")


def test_a_published_checkpoint_keeps_a_detectors_regions_and_its_own_start(tmp_path):
    (tmp_path / "vl-bert-base-prec.model").touch()
    ours, theirs = (plan("vlbert-w", "woah", "cpu", 0, {"assets": folder}).settings for folder in ("", str(tmp_path)))
    assert (ours.picture_encoder, ours.quiet_tags, theirs.picture_encoder, theirs.quiet_tags) == (SIGLIP, 1, "none", 0)
