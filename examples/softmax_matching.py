"""DisMultiHate with another matching loss. A subclass keeps all of its layers, settings and defaults.

memeutils train --system examples/softmax_matching.py:SoftmaxMatching -p mu 0.1
"""

from torch import Tensor
from torch.nn import functional as F

from memeutils import DisMultiHate


class SoftmaxMatching(DisMultiHate):
    """The text picks one of D latent dimensions, and the matching loss asks the picture to pick the same one.

    The paper judges each dimension by itself, with a sigmoid. Here the dimensions compete in one softmax.
    """

    def matching_loss(self, v_p: Tensor, l_s: Tensor) -> Tensor:
        """`v_p` holds the picture's logits and `l_s` the text's one-hot sample. Both are (memes, D)."""
        # The sample is given as probabilities, and not as an index, so that the gradient reaches the text too.
        # DisMultiHate multiplies the result by the setting `mu`, and adds it to the prediction loss.
        return F.cross_entropy(v_p, l_s)
