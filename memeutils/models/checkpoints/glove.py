"""GloVe's text file, as a table of word vectors and a tokenizer."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from memeutils.core.messages import UserError
from memeutils.core.weights import load_whole
from memeutils.models.checkpoints.published import Loader, Tensors

WORD_WIDTH = 50
SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}  # all zeros


class GloveLoader(Loader):
    def read(self, path: Path) -> dict[str, Tensor]:
        try:
            columns = range(1, 1 + WORD_WIDTH)
            table = np.loadtxt(
                path, np.float32, comments=None, delimiter=" ", usecols=columns, ndmin=2, encoding="utf-8"
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"{path} is not GloVe's file of a word and {WORD_WIDTH} numbers a line. Get it again."
            ) from error
        return {"words.weight": torch.cat([torch.zeros(len(SPECIAL), WORD_WIDTH), torch.from_numpy(table)])}

    def sizes(self, tensors: Tensors, source: object) -> dict[str, Any]:
        """Describe an encoder that has no layers, and is only the table."""
        words = len(tensors["words.weight"])
        return {"vocab_size": words, "hidden_size": WORD_WIDTH, "num_hidden_layers": 0, "num_attention_heads": 1}

    def load(self, model: nn.Module, tensors: Tensors, source: object) -> None:
        load_whole(model, tensors, source, optional=("filters.", "lstm.", "text.", "picture.", "join."))


def glove_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    with path.open(encoding="utf-8") as lines:
        words = [*SPECIAL.values(), *(line.partition(" ")[0] for line in lines if line.strip())]
    splitter = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, SPECIAL["unk_token"]))
    splitter.normalizer = normalizers.Lowercase()
    splitter.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return PreTrainedTokenizerFast(tokenizer_object=splitter, **SPECIAL)
