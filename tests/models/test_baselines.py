import json
import re
import tarfile
from functools import partial

import numpy as np
import pytest
import torch
from helpers import build, fake_prepared
from safetensors.torch import load_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F
from torchvision.models import vgg
from transformers import BertConfig, BertModel, VisualBertConfig, VisualBertForPreTraining

from memeutils import UserError
from memeutils.models import Batch
from memeutils.models.base import Labels
from memeutils.models.baselines.single_stream import Uniter, VisualBert, geometry, symmetric_kl
from memeutils.models.baselines.two_stream import VilBert
from memeutils.models.checkpoints.single_stream import UniterLoader
from memeutils.models.checkpoints.two_stream import ErnieVilLoader, VilBertLoader
from memeutils.models.encoders import all_states, layers_of
from memeutils.training.build import new_network, starting_weights
from memeutils.training.plan import plan
from memeutils.training.saved import load_model
from memeutils.training.train import train_or_reuse

close = partial(torch.testing.assert_close, atol=1e-4, rtol=0)
uniter, vilbert, ernie_vil = UniterLoader(), VilBertLoader(), ErnieVilLoader()


def network_of(system, tiny, **overrides):
    torch.manual_seed(0)
    settings = plan(system, "demo", "cpu", 0, {"encoder": tiny, "vgg16": "off", **overrides}).settings
    network = new_network(system, settings, [0.5])
    network.model.eval()
    return network


def reference(vectors, name):
    tensors, io = (load_file(vectors / name / f"{part}.safetensors") for part in ("weights", "io"))
    tokens, regions = io["input_ids"], (io["region_features"], io["boxes"], io["region_mask"])
    segments = io.get("segment_ids", torch.ones_like(tokens))  # UNITER must ignore them
    batch = Batch(tokens, segments, io["text_mask"], tokens, *regions, *regions, io["image_size"].float())
    return tensors, io, batch, json.loads((vectors / name / "config.json").read_text())


@torch.no_grad()
def test_uniter_matches_the_reference_outputs(vectors, tmp_path):
    tensors, io, batch, config = reference(vectors, "uniter")
    old = {key.replace("uniter.", "bert.").replace("Norm.weight", "Norm.gamma"): x for key, x in tensors.items()}
    torch.save(old, tmp_path / "villa-base.pt")
    tensors = uniter.read(tmp_path / "villa-base.pt")
    sizes = uniter.sizes(tensors, "") | {"num_attention_heads": config["num_attention_heads"]}
    model = build(Uniter, BertModel(BertConfig(**sizes)), 2)
    uniter.load(model, tensors, "file")
    model.classify[1].load_state_dict({name: tensors[f"itm_output.{name}"] for name in ("weight", "bias")})
    real = torch.cat([batch.token_mask, batch.region_mask], dim=1)
    close(geometry(batch.boxes, batch.sizes)[batch.region_mask], io["geometry"][batch.region_mask])
    states = all_states(layers_of(model.encoder), torch.cat(model.embed(batch), dim=1), real)
    close(states[-1][real], io["last_hidden_state"][io["sequence_mask"]])
    close(model.encode(*model.embed(batch), batch), io["last_hidden_state"][:, :1])
    close(model(batch).logits, io["itm_logits"])


def in_paddles_names(tensors):
    """Written out apart from the loader's own table, from the same description of the format."""
    parts = {
        r"attention.self.(\w+)": r"multi_head_att_\1_fc",
        "attention.output.dense": "multi_head_att_output_fc",
        "attention.output.LayerNorm": "post_att_layer_norm",
        r"biattention.(query2|key1|value1)": lambda m: f"multi_head_att_{m[1][:-1]}_fc",
        r"biattention.(\w+)\d": r"vl_multi_head_att_\1_fc",
        "biOutput.dense2": "multi_head_att_output_fc",
        "biOutput.dense1": "vl_multi_head_att_output_fc",
        "biOutput.LayerNorm2": "post_att_layer_norm",
        "biOutput.LayerNorm1": "vl_post_att_layer_norm",
        r"v_(intermediate|output)": r"vl_\1",
        r"(t_)?intermediate.dense": "ffn_fc_0",
        r"(t_)?output.dense": "ffn_fc_1",
        r"(t_)?output.LayerNorm": "post_ffn_layer_norm",
        r"encoder.(v|c)?_?layer.(\d+).": lambda m: f"encoder_{ {'v': 'v', 'c': 'co'}.get(m[1], '') }layer_{m[2]}_",
        "v_embeddings.LayerNorm": "vl_pre_encoder_layer_norm",
        "embeddings.LayerNorm": "pre_encoder_layer_norm",
        "v_embeddings.image_embeddings": "image_emb",
        "v_embeddings.image_location_embeddings": "image_loc",
        "t_pooler.dense": "pooled_fc_text",
        "v_pooler.dense": "pooled_fc_image",
        r"embeddings.(word|pos|token)\w+.weight": lambda m: m[1].replace("token", "sent") + "_embedding",
        "norm.weight": "norm_scale",
        "norm.bias": "norm_bias",
        r"\.weight": ".w_0",
        r"\.bias": ".b_0",
    }
    arrays = {"mask_lm_out_fc.b_0": np.zeros(3)}
    for key, value in tensors.items():
        if key.startswith("model.bert.") and "q_dense" not in key:
            key = key.removeprefix("model.bert.")
            for old, new in parts.items():
                key = re.sub(old, new, key)
            arrays[key] = value.numpy().T if key.endswith("w_0") else value.numpy()
    return arrays


@pytest.mark.parametrize("form", ["MMF's archive", "MMF's old names", "ERNIE-ViL's npz"])
@torch.no_grad()
def test_the_two_streams_match_the_reference_outputs(form, vectors, tmp_path):
    original, io, batch, config = reference(vectors, "vilbert")
    if form == "MMF's archive":
        torch.save(original, tmp_path / "model.pth")
        with tarfile.open(tmp_path / "vilbert.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "model.pth", "vilbert/model.pth")
        tensors = vilbert.read(tmp_path / "vilbert.tar.gz")
    elif form == "MMF's old names":
        torch.save({"model": {"module.bert" + key[5:]: x for key, x in original.items()}}, tmp_path / "model.pth")
        tensors = vilbert.read(tmp_path / "model.pth")
    else:
        np.savez(tmp_path / "ernie.npz", **in_paddles_names(original))
        tensors = ernie_vil.read(tmp_path / "ernie.npz")
    sizes = vilbert.sizes(tensors, "") | {"num_attention_heads": config["num_attention_heads"]}
    sizes["region_stream"]["heads"] = config["v_num_attention_heads"]
    model = build(VilBert, BertModel(BertConfig(**sizes)), 2)
    vilbert.load(model, tensors, "file")
    head = {name: original[f"model.cls.bi_seq_relationship.{name}"] for name in ("weight", "bias")}
    model.classify[1].load_state_dict(head)
    x, v = model.encode(batch)
    close(x[batch.token_mask], io["text_states"][batch.token_mask])
    close(v[batch.region_mask], io["region_states"][batch.region_mask])
    close(model(batch).logits, io["match_logits"])
    del tensors["model.bert.t_pooler.dense.bias"]
    with pytest.raises(UserError, match="missing keys: text_pooler.bias; unexpected keys: model.bert.stray"):
        vilbert.load(model, tensors | {"model.bert.stray": torch.zeros(1)}, "file")


@pytest.mark.parametrize("file", ["visualbert-vqa-coco-pre/pytorch_model.bin", "visual_bert.pretrained.coco/model.pth"])
@torch.no_grad()
def test_visualbert_coco_takes_the_hubs_and_mmfs_checkpoints_and_is_never_trained_without(file, tiny, tmp_path):
    with pytest.raises(UserError, match="needs checkpoint visual_bert.pretrained.coco_train_val.tar.gz, from .*mmf"):
        network_of("visualbert-coco", tiny, assets=str(tmp_path))
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 64}
    theirs = VisualBertForPreTraining(VisualBertConfig(vocab_size=32, visual_embedding_dim=2048, **sizes))
    tensors = theirs.state_dict()
    if "coco/" in file:
        tensors = {
            key.replace("visual_bert.", "bert.").replace("visual_projection", "projection"): x
            for key, x in tensors.items()
        }
        tensors = {"model." + re.sub(r"visual_(\w+_embeddings)", r"\1_visual", key): x for key, x in tensors.items()}
    (tmp_path / file).parent.mkdir()
    torch.save(tensors, tmp_path / file)
    network = network_of("visualbert-coco", tiny, assets=str(tmp_path))
    close(network.model.encoder.state_dict(), theirs.visual_bert.state_dict())
    assert starting_weights("visualbert", network.settings).id == "encoder"  # the plain system does not take it unasked


@pytest.mark.parametrize("system", ["vilbert", "ernie-vil", "uniter", "villa", "stacked-lstm", "bilstm", "cnn-text"])
def test_a_score_depends_on_both_modalities_and_not_on_batch_mates(system, tiny):
    network, meme = network_of(system, tiny), fake_prepared("a cat b c")
    others = [fake_prepared("a dog b a " * 9, regions=3), fake_prepared("a cat b c", 1, regions=5)]
    alone, together = (network.outputs(network.batcher.examples(memes))[0] for memes in ([meme], [meme, *others]))
    torch.testing.assert_close(together[:1], alone, atol=1e-5, rtol=0)
    assert ((together[1:] - alone).abs() > 1e-6).all()


@pytest.mark.parametrize(
    ("system", "entities", "people"),
    [("vilbert", 0, 0), ("uniter", 1, 0), ("villa", 1, 0), ("ernie-vil", 1, 0), ("vlbert", 1, 1)]
    + [("dismultihate-no-entity", 0, 1), ("dismultihate-no-demo", 1, 0), ("dismultihate-no-tags", 0, 0)],
)
def test_each_system_reads_the_tags_that_the_paper_gives_it(system, entities, people, tiny):
    network = network_of(system, tiny)
    text = network.tokenizer.decode(network.batcher.examples([fake_prepared(people=1)])[0].tokens.ids)
    assert ("dog" in text, "latino" in text) == (entities, people)


def test_vilberts_new_blocks_start_at_berts_scale_and_take_small_steps(tiny):
    settings = plan("vilbert", "demo", "cpu", 0, {"encoder": tiny}).settings
    network = new_network("vilbert", settings, [0.5])
    rate_of = {id(weight): group["lr"] for group in network.parameter_groups() for weight in group["params"]}
    assert {rate_of[id(weight)] for weight in network.model.text_reads.parameters()} == {settings.region_rate}

    encoder = network.model.encoder
    torch.nn.init.constant_(encoder.encoder.layer[-2].output.LayerNorm.weight, 0.3)
    assert (build(VilBert, encoder, 1).text_reads[-1].last_norm.weight == 0.3).all()


@pytest.mark.parametrize("kind", [VisualBert, Uniter])
@pytest.mark.parametrize("trained", [False, True])
def test_a_pooler_is_kept_only_if_it_was_trained(kind, trained, tiny):
    encoder = BertModel.from_pretrained(tiny)
    torch.nn.init.constant_(encoder.pooler.dense.bias, 0.1 * trained)
    own = encoder.pooler.dense.weight.clone()
    assert torch.equal(build(kind, encoder, 1).encoder.pooler.dense.weight, own if trained else torch.eye(len(own)))


def test_one_modality_alone_ignores_the_other(tiny):
    memes = [fake_prepared("a cat"), fake_prepared("b c"), fake_prepared("a cat", 1, entities=["cup"], people=1)]
    text, picture = (
        network_of(f"dismultihate-{kind}-only", tiny).predict(memes)[0][:, 0] for kind in ("text", "picture")
    )
    assert text[0] == pytest.approx(text[2], abs=1e-7) and abs(text[0] - text[1]) > 1e-6
    assert picture[0] == pytest.approx(picture[1], abs=1e-7) and abs(picture[0] - picture[2]) > 1e-6


def test_villas_perturbation_raises_the_loss_step_by_step_and_more_than_a_random_one(tiny):
    network = network_of("villa", tiny, adversarial_steps=2, adversarial_size=0.5)
    model, gold, seen = network.model, torch.tensor([[0.0], [1.0]]), []
    batch = network.batcher(network.batcher.examples([fake_prepared(), fake_prepared("b c", 1)]))

    def loss_of(logits):
        seen.append(F.binary_cross_entropy_with_logits(logits, gold))
        return seen[-1]

    model.training_loss, totals = lambda output, labels: loss_of(output.logits), []
    for losses in model.training_passes(batch, Labels(gold, None)):
        sum(losses).backward()
        totals.append(sum(losses).item())
    clean, words, regions, words_again, regions_again = (loss.item() for loss in seen)
    assert clean < words < words_again and clean < regions < regions_again
    assert totals[1] > words / 4  # the consistency term is added
    text, boxes = model.embed(batch)
    noise = 0.5 * F.normalize(torch.randn_like(text).flatten(1)).view_as(text)
    assert abs(loss_of(model.score(text + noise, boxes, batch)).item() - clean) < (words - clean) / 3


def test_the_consistency_term_is_the_symmetric_kl_divergence():
    a, b = torch.tensor([[0.3, -1.0, 2.0]]), torch.tensor([[1.0, 0.5, -0.2]])
    for softmax, kind in ((True, torch.distributions.Categorical), (False, torch.distributions.Bernoulli)):
        p, q, kl = kind(logits=a), kind(logits=b), torch.distributions.kl_divergence
        close(symmetric_kl(a, b, softmax), (kl(p, q) + kl(q, p)).sum())


@pytest.mark.parametrize("softmax", [False, True])
def test_tfidf_equals_scikit_learns_own_pipeline_and_survives_a_class_that_training_lacks(softmax, tiny):
    rng = np.random.default_rng(0)
    captions = [" ".join(rng.choice(["a", "b", "c", "cat", "dog", "cup"], rng.integers(1, 7))) for _ in range(60)]
    first = torch.tensor([("cat" in text) + ("cup" in text) for text in captions])
    settings = plan("tfidf", "woah", overrides={"encoder": tiny, "loss": "softmax" if softmax else "sigmoid"}).settings
    network, memes = new_network("tfidf", settings, [0.25] * 4), [fake_prepared(caption) for caption in captions]
    labels = Labels(torch.eye(4)[first], first, softmax, torch.full((4,), 3.0))
    network.model.before_training(network.batcher.loader(network.batcher.examples(memes)), labels, None)
    ours, x = network.predict(memes)[0], TfidfVectorizer(token_pattern=r"\w+").fit_transform(captions)
    if softmax:
        theirs = LogisticRegression(C=4).fit(x, first).predict_proba(x)
    else:
        each = [LogisticRegression(class_weight={0: 1, 1: 3}).fit(x, (first == k).long()) for k in range(3)]
        theirs = np.column_stack([fitted.predict_proba(x)[:, 1] for fitted in each])
    assert ours[:, :3] == pytest.approx(theirs, abs=1e-3) and ours[:, 3].max() < 1e-6


@pytest.mark.slow
def test_the_small_baselines_take_glove_and_vgg16_and_otherwise_name_their_stand_ins(tmp_path, tiny, demo, monkeypatch):
    few = demo.with_train(demo.splits["train"][:6])
    few.splits.update(val=demo.splits["val"][:2], test=demo.splits["test"][:2])
    record = train_or_reuse(plan("bilstm", "demo", "quick", 0, {"encoder": tiny}), few, tmp_path / "out").record
    assert "stand-in for VGG16" in record["backends"]["picture vector"] and "GloVe" in record["started_from"]

    (assets := tmp_path / "assets").mkdir()
    lines = [f"{word} " + " ".join([str(number)] * 50) for number, word in enumerate(["#", '"', "truly"], 1)]
    (assets / "glove.6B.50d.txt").write_text("\n".join(lines), encoding="utf-8")
    features = vgg.make_layers(vgg.cfgs["D"]).state_dict(prefix="features.")
    torch.save(features | {"classifier.0.bias": torch.zeros(1)}, assets / "vgg16-397923af.pth")
    steps = []
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_: steps.append(1) or torch.zeros(()))
    overrides = {"assets": str(assets), "vgg16": "auto", "batch_size": 2, "epochs": 7, "epoch_steps": 2}
    experiment = plan("bilstm", "demo", "quick", 0, overrides)
    run = train_or_reuse(experiment, few, tmp_path / "out")
    record = run.record
    assert record["started_from"].startswith("glove") and record["backends"]["picture vector"].startswith("VGG16")
    assert len(steps) == 14
    network = load_model(run.model_folder)
    ids = network.tokenizer("Truly odd", add_special_tokens=False)["input_ids"]
    assert network.model.words.weight[ids, 0].tolist() == [3, 0] and network.inputs.vector_width == 512
