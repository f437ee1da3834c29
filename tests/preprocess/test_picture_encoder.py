"""The frozen networks that embed pictures and phrases."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers
from computed_stages import computed_stages
from helpers import noise_picture
from PIL import Image
from vision_models import KINDS, SIZES, saved

import memeutils
from memeutils import UserError
from memeutils.core.weights import SIGLIP
from memeutils.preprocess import Pipeline, picture_encoder, siglip
from memeutils.preprocess.entities import VOCABULARY, read_vocabulary
from memeutils.preprocess.picture_encoder import PictureEncoder, vision_tower
from memeutils.settings import resolve
from memeutils.training.plan import plan
from memeutils.training.vectors import Vectors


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
    assert np.array_equal(found.vectors(found.boxes), encoder(picture).vectors(found.boxes))


@pytest.mark.parametrize("side", [0, 32])
def test_naflex_pools_the_picture_and_no_padding(side, tmp_path):
    name, length = saved("Siglip2", tmp_path), side or 48
    picture = Image.open(noise_picture(tmp_path / "a.png", 0, (length, length)))
    padded = transformers.AutoImageProcessor.from_pretrained(name)(picture, do_resize=False, return_tensors="pt")
    theirs = transformers.AutoModel.from_pretrained(name).vision_model(**padded).pooler_output.detach().numpy()
    found = PictureEncoder(name, "cpu", side=side)(picture)
    assert not padded["pixel_attention_mask"].all()
    assert found.vectors(found.boxes[:1]) == pytest.approx(theirs, abs=1e-4)


def regions_of(image, encoder, **values):
    values |= {"picture_encoder": encoder, "entities": "off", "demographics": "off"}
    return Pipeline(resolve("quick", values)).prepare(image, "a cat").features().regions


@pytest.mark.slow
def test_swin_works_under_quick(tmp_path):
    config = transformers.SwinConfig(embed_dim=8, depths=[1, 1, 1, 1], num_heads=[1, 1, 1, 1])
    transformers.SwinModel(config).save_pretrained(tmp_path / "swin")
    transformers.ViTImageProcessor().save_pretrained(tmp_path / "swin")
    regions = regions_of(noise_picture(tmp_path / "a.png", 0), str(tmp_path / "swin"))
    assert regions.shape == (5, 64) and len(np.unique(regions, axis=0)) == 5


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_checkpoint_gives_what_its_full_one_does(dtype, precision, tmp_path):
    image = noise_picture(tmp_path / "a.png", 0)
    full, half = (saved("Siglip", tmp_path / str(kind), kind) for kind in (torch.float32, dtype))
    assert regions_of(image, half, precision=precision) == pytest.approx(regions_of(image, full), abs=0.1)


@pytest.mark.slow
def test_a_model_that_cannot_encode_a_picture_is_refused_by_name_before_any_work(tmp_path, empty_cache):
    config = transformers.ViTConfig(**SIZES | {"num_channels": 1})
    transformers.ViTModel(config).save_pretrained(tmp_path / "grey")
    transformers.ViTImageProcessor().save_pretrained(tmp_path / "grey")
    with pytest.raises(UserError, match="grey cannot encode a picture"):
        regions_of(noise_picture(tmp_path / "a.png", 0), str(tmp_path / "grey"))
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_the_cache_never_serves_one_precision_as_the_other(demo, empty_cache):
    meme = next(meme for meme in demo.memes if Pipeline().stages(meme.image, meme.caption).faces["boxes"])
    keys, computed = [], []
    for precision in ("bfloat16", "float32", "bfloat16"):
        vectors = Vectors(resolve("quick", {"precision": precision, "detector": "detr", "detector_size": 64}))
        with computed_stages() as stages:
            keys.append(vectors.pipeline.prepare(meme.image, meme.caption).key)
            vectors.of_file(meme.image)
        computed.append(stages)
    assert computed[1] == {"regions", "patch_vectors", "entities", "face_vectors", "demographics", "picture_vector"}
    assert computed[2] == set() and keys[0] == keys[2] != keys[1]


def test_in_bfloat16_the_pooling_head_is_converted_once_and_stays_near_float32(tmp_path):
    name, picture = saved("Siglip", tmp_path), Image.open(noise_picture(tmp_path / "a.png", 0))
    full, half = (PictureEncoder(name, "cpu", half)(picture) for half in (False, True))
    assert vision_tower(name, "cpu", True).head.attention.in_proj_weight.dtype == torch.bfloat16
    cosines = (siglip.normalise(full.vectors(full.boxes)) * siglip.normalise(half.vectors(half.boxes))).sum(axis=1)
    assert cosines.min() > 0.999


@pytest.mark.slow
@pytest.mark.parametrize(("profile", "side"), [("cpu", 224), ("quick", 128)])
def test_the_whole_picture_is_siglips_own_embedding_and_serves_the_entities_too(profile, side, demo, empty_cache):
    meme, pipeline = demo.memes[0], Pipeline(resolve(profile, {"precision": "float32"}))
    with computed_stages() as stages:
        prepared = pipeline.prepare(meme.image, meme.caption)
    theirs = siglip.embed_pictures([prepared.cleaned()], "cpu", side)
    assert siglip.normalise(prepared.features().whole) == pytest.approx(theirs, abs=2e-3)
    assert "cat" in prepared.entities[0] and "regions" in stages and "patch_vectors" not in stages


@pytest.mark.slow
@pytest.mark.parametrize("system", ["dismultihate", "fusion"])
def test_a_model_keeps_its_encoder_and_never_reads_anothers_vectors(system, demo, prepared, tiny, tmp_path):
    values = {"picture_encoder": saved("Dinov2", tmp_path / "dino"), "encoder": tiny, "epochs": 1, "limit": 20}
    run = memeutils.train(system, demo, tmp_path / "out", use_caption=False, use_entities=False, **values)
    meme = next(meme for meme in demo.memes if meme.id == run.ids()[0])
    assert "dino" in " ".join(run.record["backends"].values())
    assert memeutils.Predictor(run.model_folder)(meme.image, meme.caption)["scores"]["teasing"] == pytest.approx(
        run.scores()[0, 1], abs=1e-5
    )
    network = memeutils.load_model(run.model_folder)
    if system == "fusion":  # it embeds the picture's file itself
        assert network.predict([prepared[meme.id]])[0].item() == pytest.approx(run.scores()[0, 1], abs=1e-5)
    else:
        with pytest.raises(UserError, match="reads regions from dino"):
            network.predict([prepared[meme.id]])


def test_a_text_model_is_refused(tiny):
    with pytest.raises(UserError, match="no vision model"):
        PictureEncoder(tiny, "cpu")


def test_a_published_checkpoint_keeps_a_detectors_regions_and_its_own_start(tmp_path):
    (tmp_path / "vl-bert-base-prec.model").touch()
    ours, theirs = (plan("vlbert-w", "woah", "cpu", 0, {"assets": folder}).settings for folder in ("", str(tmp_path)))
    assert (ours.picture_encoder, ours.quiet_tags, theirs.picture_encoder, theirs.quiet_tags) == (SIGLIP, 1, "none", 0)


@pytest.mark.slow
def test_the_shipped_phrases_are_the_default_vocabularys_and_equal_the_models(monkeypatch, tmp_path, empty_cache):
    phrases = tuple(f"a photo of {phrase}." for phrase in read_vocabulary(VOCABULARY))
    with monkeypatch.context() as patch:
        patch.setattr(siglip, "_text_tower", None)  # it is not needed
        shipped = siglip.embed_phrases.__wrapped__(phrases, "cpu")
    np.savez(tmp_path / "none.npz", keys=[], vectors=[])
    monkeypatch.setattr(siglip, "SHIPPED", tmp_path / "none.npz")
    assert siglip.embed_phrases.__wrapped__(phrases[::100], "cpu") == pytest.approx(shipped[::100], abs=1e-5)


@pytest.mark.slow
def test_siglips_text_model_is_loaded_once_for_all_batches(monkeypatch, empty_cache):
    loads, load = [], siglip.pretrained
    monkeypatch.setattr(siglip, "pretrained", lambda *given: loads.append(given) or load(*given))
    for phrase in ("the first new phrase", "the second new phrase"):
        assert siglip.embed_phrases((phrase,), "cpu").shape == (1, 768)
    assert len(loads) <= 1  # an earlier test may have loaded it


def test_every_call_says_that_vgg16_has_a_stand_in(monkeypatch, capsys):
    def unreachable(name):
        raise UserError("There is no network.")

    monkeypatch.setattr(picture_encoder, "model_folder", unreachable)
    monkeypatch.setattr(picture_encoder, "_vgg16_from_the_hub", cache(picture_encoder._vgg16_from_the_hub.__wrapped__))
    for _ in range(2):
        assert Pipeline().backends.vgg16 is None
        assert "VGG16 cannot be had" in capsys.readouterr().err
