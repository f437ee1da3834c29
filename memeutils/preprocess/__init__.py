"""From a picture's file to what the models read.

`pipeline.py` asks `stages.py` for each step's result, and joins them into the `Prepared` of `prepared.py`.
`backends.py` chooses what does each step. The other files hold those back ends, with one file for each subject.
"""

from memeutils.preprocess.pipeline import Pipeline
from memeutils.preprocess.prepared import Prepared

__all__ = ["Pipeline", "Prepared"]
