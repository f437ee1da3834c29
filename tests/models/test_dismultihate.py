import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import fake_prepared, fake_run

import memeutils
from memeutils.core.weights import MINILM
from memeutils.evaluation.latents import information_by_seed, matching_state
from memeutils.models.base import Labels, prediction_loss
from memeutils.models.dismultihate import DisMultiHate, gumbel_noise, matching_loss, straight_through
from memeutils.models.dismultihate_variants import imbalance
from memeutils.models.encoders import read_text
from memeutils.training.build import new_network
from memeutils.training.plan import plan

MEMES = [fake_prepared("a cat", 0, regions=2), fake_prepared("a b c " * 20, 1, regions=7, patches=2, people=2)]


def network(system, tiny, **overrides):
    torch.manual_seed(0)
    settings = plan(system, "demo", "cpu", 0, {"encoder": tiny, **overrides}).settings
    return new_network(system, settings, [0.5])


def output(net, memes):
    return net.model(net.batcher(net.batcher.examples(memes)))


def test_the_sample_is_one_hot_and_its_gradient_is_the_soft_samples():
    torch.manual_seed(0)
    logits, weights = torch.randn(50, 6, requires_grad=True), torch.randn(50, 6)
    noise = gumbel_noise(logits)
    hard, soft = straight_through(logits, noise, 0.3), torch.softmax((logits + noise) / 0.3, dim=-1)
    assert torch.equal(hard, torch.eye(6)[soft.argmax(dim=-1)])
    ours, theirs = (torch.autograd.grad((sample * weights).sum(), logits)[0] for sample in (hard, soft))
    assert ours.abs().max() > 0.1 and torch.allclose(ours, theirs)


@pytest.mark.parametrize("tau", [0.3, 5.0])
def test_latent_dimensions_are_drawn_at_the_softmaxs_frequencies(tau):
    torch.manual_seed(0)
    logits = torch.tensor([0.5, 0.3, 0.15, 0.05]).log().expand(100_000, -1)
    assert straight_through(logits, gumbel_noise(logits), tau).mean(dim=0) == pytest.approx(
        [0.5, 0.3, 0.15, 0.05], abs=0.006
    )


def test_losses_equal_values_worked_out_by_hand():
    logits = torch.tensor([[math.log(3), 0.0], [0.0, -math.log(4)]])  # sigmoids 3/4, 1/2; 1/2, 1/5
    by_hand = -(math.log(3 / 4) + math.log(1 / 2) + math.log(1 / 2) + math.log(1 / 5))
    assert matching_loss(logits, torch.eye(2)).item() == pytest.approx(by_hand / 2)
    assert prediction_loss(logits, torch.eye(2), None, softmax=False).item() == pytest.approx(by_hand / 4)
    softmax = prediction_loss(logits.expand(5, -1, -1), None, torch.tensor([0, 1]), softmax=True)
    assert softmax.item() == pytest.approx(-(math.log(3 / 4) + math.log(1 / 5)) / 2)


@pytest.mark.parametrize("system", ["dismultihate", "bert", "visualbert", "vlbert-w-rg-e"])
def test_padding_and_batch_mates_do_not_change_a_score(system, tiny):
    net = network(system, tiny)
    net.model.eval()
    alone, together = torch.cat([output(net, [meme]).logits for meme in MEMES]), output(net, MEMES).logits
    assert torch.allclose(alone, together, atol=1e-5) and not torch.allclose(*together, atol=1e-5)


def test_the_released_model_does_depend_on_its_padding(tiny):
    net = network("dismultihate-released", tiny)
    net.model.eval()
    longer = replace(net, settings=replace(net.settings, max_tokens=100))
    assert not torch.allclose(output(net, MEMES[:1]).logits, output(longer, MEMES[:1]).logits, atol=1e-3)


def test_the_released_loss_keeps_its_bounds(tiny):
    net = network("dismultihate-released", tiny, mu=1)
    net.model.eval()

    def loss(visual_bias):
        for head, bias in ((net.model.text_latent, 99 * torch.eye(6)[0]), (net.model.visual_latent, visual_bias)):
            head[0].weight.data.zero_()
            head[0].bias.data.copy_(bias)
        return output(net, MEMES).loss.item()

    assert [loss(bias) for bias in (99 * torch.eye(6)[0], torch.zeros(6), 99 * torch.eye(6)[1])] == pytest.approx(
        [3.779, 4.513, 4.779], abs=1e-3
    )
    certain = output(net, MEMES[:1]).extras["text_latent"].expand(100_000, -1)
    assert straight_through(certain, gumbel_noise(certain), 0.3)[:, 0].mean().item() == pytest.approx(0.352, abs=0.006)


def test_mu_0_equals_no_disentangling(tiny):
    def gradients(net):
        net.model.train()
        found = output(net, MEMES)
        (found.logits.sum() + found.loss).backward()
        return torch.cat([p.grad.flatten() for p in net.model.parameters() if p.grad is not None])

    without = gradients(network("dismultihate-no-disentangle", tiny))
    assert torch.equal(gradients(network("dismultihate", tiny, mu=0)), without)
    assert not torch.allclose(gradients(network("dismultihate", tiny)), without)


def test_a_subclass_changes_the_matching_loss_by_overriding_one_method(tiny):
    class Doubled(DisMultiHate):
        def matching_loss(self, v_p, l_s):
            return 2 * super().matching_loss(v_p, l_s)

    memeutils.add_system("doubled", Doubled)
    papers = output(network("dismultihate", tiny), MEMES)
    doubled = output(network("doubled", tiny), MEMES)
    assert torch.equal(doubled.logits, papers.logits)
    assert doubled.loss == 2 * papers.loss > 0


def test_the_paper_profile_has_the_papers_settings():
    fhm, multioff = (plan("dismultihate-released", name, "paper") for name in ("fhm", "multioff"))
    s = fhm.settings
    assert (s.mu, multioff.settings.mu, fhm.seed) == (0.05, 0.03, 1111)
    assert (s.epochs, s.batch_size, s.max_tokens, s.regions) == (12, 64, 64, 36)
    assert s.learning_rate == s.new_layer_rate == 2e-5
    assert (s.all_of_train, s.choose_epoch, s.schedule) == (True, "last", "constant")
    assert plan("dismultihate", "fhm", "paper").settings.choose_epoch == "validation"


def test_the_balancing_term_prefers_sure_and_spread_units_to_one_unit_and_to_doubt():
    spread, collapsed, unsure = 30 * torch.eye(6), 30 * torch.eye(6)[[0] * 6], torch.zeros(6, 6)
    assert [imbalance(x).item() / math.log(6) for x in (spread, unsure, collapsed)] == pytest.approx(
        [-2, -1, 0], abs=1e-4
    )


@pytest.mark.slow
def test_the_papers_loss_empties_dimensions_that_the_balanced_one_fills_with_targets(demo, tmp_path):
    runs = memeutils.sweep("dismultihate,dismultihate-balanced", demo, tmp_path)
    papers, balanced = (information_by_seed([run]).iloc[0] for run in runs)
    assert papers["units used"] < balanced["units used"] and max(papers["AMI"], 0.3) < balanced["AMI"]


def test_a_loss_that_has_not_learnt_is_told_from_one_that_has_collapsed():
    def state(visual, text):
        run = fake_run(np.arange(90) % 2, np.full(90, 0.5))
        run.arrays.update(
            {f"{k}_latent": np.tile(np.eye(3)[x], (2, 1)) for k, x in {"visual": visual, "text": text}.items()}
        )
        return matching_state(run)

    n = np.arange(90)
    assert [state(0 * n, 0 * n), state(n % 3, n // 30), state(n % 3, n % 3)] == ["collapsed", "not learnt", "learnt"]


@pytest.mark.slow
def test_quiet_tags_move_the_text_less_but_still_move_it():
    def moved(strength):
        net = network("dismultihate", MINILM, quiet_tags=strength)
        net.model.eval().before_training([], Labels(torch.eye(2)[:, :1], torch.arange(2)), net.tokenizer)
        memes = [fake_prepared("what a day", entities=[tag]) for tag in ("soldier", "birthday cake")]
        batch = net.batcher(net.batcher.examples(memes))
        assert net.model(batch).logits.tolist() == [[0], [0]]  # every meme starts at the class prior
        return torch.dist(*read_text(net.encoder, batch.tokens, batch.token_mask, batch.segments)[:, 0]).item()

    assert 0 < moved(1) < 0.8 * moved(0)
