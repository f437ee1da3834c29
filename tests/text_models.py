"""Tiny random encoders, tables of captions, and a user's model that reads only text."""

import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

import memeutils

TEXT_ONLY = {"use_regions": False, "use_entities": False, "use_demographics": False}
RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
PARTICULARS = {
    "albert": {"embedding_size": 8},
    "deberta": RELATIVE,
    "deberta-v2": RELATIVE | {"position_buckets": 16, "norm_rel_ebd": "layer_norm", "conv_kernel_size": 3},
    "distilbert": {"hidden_dim": 16},
    "electra": {"embedding_size": 16},
    "modernbert": {"local_attention": 4, "cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3},
    "roberta": {"type_vocab_size": 1},
}


def save_encoder(folder, kind, dtype=torch.float32, **changes):
    """Three layers of width 16, with a vocabulary of a few words."""
    words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "cat", "dog"]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
    sizes |= {"vocab_size": len(words), "pad_token_id": 1, "initializer_range": 0.2}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **sizes | PARTICULARS.get(kind, {}) | changes)
    AutoModel.from_config(config).to(dtype).save_pretrained(folder)
    return str(folder)


def caption_table(folder, captions):
    """A data set without pictures, in which every second caption is harmful."""
    folder.mkdir()
    rows = [f"{caption},{number % 2}" for number, caption in enumerate(captions)]
    (folder / "memes.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    return memeutils.load_dataset(data_dir=folder)


def cats_and_dogs(folder):
    captions = [f"{'a ' * (number % 5)}{'b ' * (number // 5)}{'cat' if number % 2 else 'dog'}" for number in range(30)]
    return caption_table(folder, captions)


class FirstState(torch.nn.Module):
    default_settings = TEXT_ONLY

    def __init__(self, encoder, outputs):
        super().__init__()
        self.encoder, self.classify = encoder, torch.nn.Linear(encoder.config.hidden_size, outputs)

    def forward(self, batch):
        return self.classify(self.encoder(batch.tokens, attention_mask=batch.token_mask).last_hidden_state[:, 0])
