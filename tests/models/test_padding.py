import pytest
import torch
from transformers import AutoConfig, AutoModel

from memeutils.models.encoders import ABSOLUTE_POSITIONS, ATTENTION, all_states, layers_of
from memeutils.models.padding import cls_states

REAL = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 0, 0, 1, 1], [1, 0, 0, 1, 0, 1]], dtype=torch.bool)


def stack(kind="bert", attention_dropout=0.0):
    torch.manual_seed(0)
    sizes = {"vocab_size": 8, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = AutoConfig.for_model(kind, initializer_range=0.3, attention_probs_dropout_prob=attention_dropout, **sizes)
    return layers_of(AutoModel.from_config(config, attn_implementation=ATTENTION)).double()


def states_and_gradients(run, layers):
    torch.manual_seed(1)
    sequence = torch.randn(*REAL.shape, 16, dtype=torch.double, requires_grad=True)
    states = run(layers, sequence, REAL)
    return states, torch.autograd.grad((states * torch.randn(states.shape)).sum(), [sequence, *layers.parameters()])


@pytest.mark.parametrize("kind", ABSOLUTE_POSITIONS)
@pytest.mark.parametrize("training, attention_dropout", [(False, 0.0), (False, 0.1), (True, 0.0), (True, 0.1)])
def test_a_seed_gives_the_states_and_gradients_of_the_encoders_own_layers(kind, training, attention_dropout):
    layers = stack(kind, attention_dropout).train(training)
    layers[0].eval()  # as a frozen layer is
    expected = states_and_gradients(lambda *inputs: torch.stack(all_states(*inputs))[:, :, 0], layers)
    torch.testing.assert_close(states_and_gradients(cls_states, layers), expected)


def test_the_padding_is_skipped_and_the_last_layer_computes_one_state_for_each_meme():
    layers, rows = stack(), []
    for layer in layers:
        layer.intermediate.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    states_and_gradients(cls_states, layers)
    assert rows == [13, 13, 3]
