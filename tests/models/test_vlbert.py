import json
import zlib

import numpy as np
import pytest
import torch
from helpers import build, fake_prepared
from safetensors.torch import load_file
from transformers import AutoModel, BertConfig, BertModel, DistilBertConfig, RobertaConfig

from memeutils import UserError
from memeutils.core.weights import read_checkpoint
from memeutils.models import Batch
from memeutils.models.checkpoints.single_stream import VLBERT_NAMES, VLBertLoader
from memeutils.models.encoders import all_states
from memeutils.models.padding import cls_states
from memeutils.models.systems import VLBERT_ROWS
from memeutils.models.vlbert import VLBert, caffe_pixels, geometry
from memeutils.settings import Settings, portable
from memeutils.training.build import new_network
from memeutils.training.plan import plan
from memeutils.training.train import train_or_reuse


def published(model):
    """A model's tensors under the published names."""
    names = {new: old for old, new in reversed(VLBERT_NAMES.items())}
    return {
        next(old + key.removeprefix(new) for new, old in names.items() if key.startswith(new)): value
        for key, value in model.state_dict().items()
        if not key.startswith("head.classify")
    }


def small(end_to_end=False):
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 64}
    return build(VLBert, BertModel(BertConfig(vocab_size=32, end_to_end=end_to_end, **sizes)), 2)


@torch.no_grad()
def test_it_matches_the_reference_outputs(vectors):
    tensors, io = (load_file(vectors / "vlbert" / f"{name}.safetensors") for name in ("weights", "io"))
    heads = json.loads((vectors / "vlbert" / "config.json").read_text())["num_attention_heads"]
    model = build(
        VLBert, BertModel(BertConfig(**VLBertLoader().sizes(tensors, "") | {"num_attention_heads": heads})), 6
    )
    VLBertLoader().load(model, tensors, "weights")
    features, boxes, real, text = io["region_features"], io["boxes"], io["region_mask"], io["text_mask"]
    batch = Batch(
        io["input_ids"], io["segment_ids"], text, io["text_region_index"],
        features[:, 1:], boxes[:, 1:], real[:, 1:], features, boxes, real, io["image_size"].float(),
    )  # fmt: skip
    states = all_states(model.layers, *model.embed(batch))
    everywhere = torch.cat([text, real, torch.ones(3, 1, dtype=torch.bool)], dim=1)
    for ours, theirs in [
        (geometry(boxes, batch.sizes)[real], io["geometry"][real]),
        (model.region_vectors(features, boxes, batch.sizes)[real], io["region_vectors"][real]),
        (torch.stack(states)[:, everywhere], io["layer_outputs"][:, io["sequence_mask"]]),
        (cls_states(model.layers, *model.embed(batch)), io["layer_outputs"][:, :, 0]),
        (model.head.transform(states[-1][:, 0]), io["cls_transformed"]),
    ]:
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def filled(key, shape):
    """The rule by which the reference's full-size weights were made."""
    a = (
        zlib.crc32(key.replace("head.0.", "roi_head_feature_extractor.").encode()) + 48271 * np.arange(np.prod(shape))
    ) % 2147483647
    u = (2 * (a * a % 2147483647) / 2147483647 - 1).reshape(shape)
    if len(shape) > 1:
        return u * np.sqrt(6 / np.prod(shape[1:])) / (64 if key.endswith("backbone.conv1.weight") else 1)
    rules = {"running_var": 1 + u / 2, "bn3.weight": (1 + u / 4) / 5, "weight": 1 + u / 4, "": u / 10}
    return next(value for ending, value in rules.items() if key.endswith(ending))


@pytest.mark.slow
@torch.no_grad()
def test_the_large_end_to_end_checkpoint_loads_and_matches_the_reference_outputs(vectors):
    shapes = json.loads((vectors / "vlbert" / "e2e_keys.json").read_text())
    tensors = {
        key: torch.tensor(filled(key, shape)).float()
        if key.startswith("image_") and shape
        else torch.zeros(()).expand(shape)
        for key, shape in shapes.items()
    }
    sizes = VLBertLoader().sizes(tensors, "")
    assert sizes["end_to_end"] and (sizes["num_hidden_layers"], sizes["num_attention_heads"]) == (24, 16)
    with torch.device("meta"):
        model = build(VLBert, BertModel(BertConfig(**sizes)), 6)
    VLBertLoader().load(model.to_empty(device="cpu").eval(), tensors, "large")
    io = load_file(vectors / "vlbert" / "e2e_io.safetensors")
    for index, (width, height) in enumerate(io["image_size"].int().tolist()):
        real = io["region_mask"][index]
        pixels, boxes = io["pixels"][index], io["boxes"][index][real]
        torch.testing.assert_close(
            caffe_pixels(io["images_rgb"][index])[:, :height, :width], pixels[:, :height, :width]
        )
        appearance = model.resnet.appearance([pixels], [boxes])
        torch.testing.assert_close(appearance, io["region_features"][index][real], atol=1e-4, rtol=1e-4)
        ours = model.region_vectors(appearance[None], boxes[None], io["image_size"][index][None])[0]
        torch.testing.assert_close(ours, io["region_vectors"][index][real], atol=1e-4, rtol=1e-4)


def test_a_file_that_does_not_fit_is_refused_whole_and_its_keys_are_named():
    model, tensors = small(), published(small())
    before = model.words.weight.clone()
    del tensors["vlbert.visual_ln_text.weight"]
    tensors |= {"vlbert.pooler.weight": torch.zeros(1), "vlbert.end_embedding.weight": torch.zeros(1, 3)}
    with pytest.raises(
        UserError,
        match="missing keys: vlbert.visual_ln_text.weight; unexpected keys: vlbert.pooler.*shapes: vlbert.end_emb",
    ):
        VLBertLoader().load(model, tensors, "file")
    assert torch.equal(model.words.weight, before)


def test_a_checkpoint_that_holds_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Trap()}, tmp_path / "trap.model")
    with pytest.raises(UserError, match="holds code"):
        read_checkpoint(tmp_path / "trap.model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_checkpoint_in_the_assets_is_used_and_foreign_features_are_marked(tmp_path, tiny, demo_targets):
    torch.save(
        {"state_dict": {f"module.{k}": v for k, v in published(small()).items()}}, tmp_path / "vl-bert-base-prec.model"
    )
    overrides = {"assets": str(tmp_path), "encoder": tiny, "epochs": 1}
    record = train_or_reuse(
        plan("vlbert-w", "demo-targets", "quick", 0, overrides), demo_targets, tmp_path / "out"
    ).record
    assert record["started_from"].startswith("vl-bert-base-prec.model@") and "are not from the detector" in " ".join(
        record["notes"]
    )


@pytest.fixture(scope="module")
def end_to_end(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("assets")
    torch.manual_seed(0)
    torch.save({"state_dict": published(small(end_to_end=True))}, folder / "vl-bert-base-e2e.model")
    overrides = {"assets": str(folder), "encoder": tiny, "short_side": 48}
    return new_network("vlbert", plan("vlbert-w-rg", "woah", "paper", 0, overrides).settings, [0.5, 0.5])


@pytest.mark.slow
def test_the_resnet_is_fine_tuned_and_ignores_batch_mates(end_to_end):
    model, batcher = end_to_end.model.eval(), end_to_end.batcher
    examples = batcher.examples([fake_prepared(regions=1), fake_prepared("a b c", 1, regions=1, patches=2)])
    alone = model(batcher(examples[:1])).logits
    with torch.no_grad():
        torch.testing.assert_close(model(batcher(examples)).logits[:1], alone, atol=1e-5, rtol=0)
    alone.sum().backward()
    assert model.resnet.backbone.layer3[0].conv1.weight.grad is not None
    assert model.resnet.backbone.layer1[0].conv1.weight.grad is None


@pytest.mark.slow
def test_every_box_follows_the_resize_and_the_flip(end_to_end):
    meme = fake_prepared(patches=2, people=1)
    picture = meme.cleaned().point(lambda _: 0)
    picture.paste((255, 0, 0), (100, 0, 200, 100))  # the second patch
    examples, places = end_to_end.batcher.examples([fake_prepared(patches=2, people=1, cleaned=lambda: picture)]), set()
    for seed in range(12):
        batch = end_to_end.batcher(examples, str(seed))
        x1, y1, x2, y2 = batch.anchor_boxes[0, 2].round().int().tolist()
        assert batch.sizes[0].tolist() == list(batch.pixels[0].shape[:0:-1])
        assert batch.pixels[0][0, y1:y2, x1:x2].float().mean() > 240
        places.add((x1, y2))
    assert len({x1 == 0 for x1, _ in places}) == 2 and len({y2 for _, y2 in places}) > 1


@pytest.mark.parametrize(
    "config",
    [
        DistilBertConfig(vocab_size=32, dim=32, n_layers=1, n_heads=2, hidden_dim=32),
        RobertaConfig(
            vocab_size=32,
            hidden_size=32,
            num_hidden_layers=1,
            num_attention_heads=2,
            intermediate_size=32,
            type_vocab_size=1,
        ),
    ],
    ids=["distilbert", "roberta"],
)
def test_it_runs_over_other_bert_like_encoders(config, tiny):
    batcher = new_network("vlbert", plan("vlbert-w", "demo", "cpu", 0, {"encoder": tiny}).settings, [0.5]).batcher
    model = VLBert(AutoModel.from_config(config), 3, Settings(), 768).eval()
    examples = batcher.examples([fake_prepared(), fake_prepared("a b c a", 1, regions=5)])
    torch.testing.assert_close(model(batcher(examples)).logits[:1], model(batcher(examples[:1])).logits)


@pytest.mark.parametrize("system", ["vlbert-w", "visualbert", "vilbert"])
def test_attention_dropout_can_be_switched_off(system, tiny):
    def rates(on):
        settings = plan(system, "demo", "cpu", 0, {"encoder": tiny, "attention_dropout": on}).settings
        model = new_network(system, settings, [0.5]).model
        own = {layer.attention_dropout for layer in model.modules() if hasattr(layer, "attention_dropout")}
        return own | {layer.p for name, layer in model.named_modules() if name.endswith("attention.self.dropout")}

    assert (rates(True), rates(False)) == ({0.1}, {0.0})


def test_rows_differ_only_in_what_their_names_say_except_under_the_paper_profile():
    base = portable(plan("vlbert-w", "woah").settings)
    assert len(VLBERT_ROWS) == 12
    for name in VLBERT_ROWS:
        before, after = (set(filter(None, part.split("-"))) for part in name.split("vlbert-w"))
        expected = {"undersample": 1.0} if "u" in before else {"augment": before.pop()} if before else {}
        expected |= {{"rg": "use_demographics", "e": "use_emotion"}[tag]: True for tag in after}
        assert {k: v for k, v in portable(plan(name, "woah").settings).items() if v != base[k]} == expected
    w, rg = (plan(name, "woah", "paper") for name in ("vlbert-w", "vlbert-w-rg"))
    assert (w.settings.head, w.seed) == ("cls", 13350)
    assert (rg.settings.head, rg.seed, rg.settings.loss) == ("layers", 21349, "softmax")
