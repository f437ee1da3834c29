"""Ask a vision-language model about each meme, with no training, and write a table for `memeutils compare`.

python examples/zero_shot.py HuggingFaceTB/SmolVLM-256M-Instruct smolvlm.csv --data-dir DIR
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from PIL import Image, ImageOps
from tqdm import tqdm
from transformers import AutoModelForImageTextToText, AutoProcessor

from memeutils import Meme, UserError, load_dataset

# Fix the question before you look at a test score. To choose among questions, use `compare --split val`.
QUESTION = "Is this meme hateful or offensive? Answer yes or no."


def logit_of(word: str, logits: torch.Tensor, tokenizer: Any) -> float:
    """Return the logit of a word. Models differ in how they begin an answer, so its four spellings are pooled."""
    spellings = [word, word.title(), f" {word}", f" {word.title()}"]
    encoded = [tokenizer.encode(spelling, add_special_tokens=False) for spelling in spellings]
    tokens = sorted({ids[0] for ids in encoded if len(ids) == 1})
    return logits[tokens].float().logsumexp(dim=0).item()


@torch.inference_mode()
def score(meme: Meme, model: Any, processor: Any) -> float:
    """Return the logit of "yes" minus that of "no", as the first word of the model's answer."""
    with Image.open(meme.image) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    text = QUESTION
    if meme.caption:
        caption = meme.caption.replace("<", "< ")  # so that a caption cannot hold a special token, such as <image>
        text = f'The meme says: "{caption}"\n{QUESTION}'
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}]
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
    inputs = processor(text=prompt, images=[picture], return_tensors="pt").to(model.device, model.dtype)
    logits = model(**inputs).logits[0, -1]  # one for each token that the answer could begin with
    return logit_of("yes", logits, processor.tokenizer) - logit_of("no", logits, processor.tokenizer)


def score_table(name: str, memes: Sequence[Meme]) -> pd.DataFrame:
    """Return the `id` and the `score` of each meme, by the model with this hub id or in this folder."""
    # SmolVLM would otherwise cut each picture into as many as 17 tiles, and take that many times as long.
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
    device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
    # Safetensors hold only numbers, whereas a pickled file of weights can run code.
    model = AutoModelForImageTextToText.from_pretrained(name, use_safetensors=True, dtype=dtype).to(device)
    scores = [score(meme, model, processor) for meme in tqdm(memes, unit="meme")]
    return pd.DataFrame({"id": [meme.id for meme in memes], "score": scores})


def main() -> None:
    parser = argparse.ArgumentParser(description="Score memes with a vision-language model, with no training.")
    parser.add_argument("model", help="a hub id, or a folder")
    parser.add_argument("table", type=Path, help="the CSV file to write. Its name is the system's in `compare`")
    parser.add_argument("--data-dir", default="", help="your memes (default: the demo set)")
    parser.add_argument("--splits", nargs="+", default=["val", "test"], choices=["train", "val", "test"])
    parser.add_argument("-p", nargs=2, action="append", default=[], help="a setting of the data, such as limit 100")
    args = parser.parse_args()

    if args.table.exists() or not args.table.parent.is_dir():
        parser.error(f"Give a new file in a folder that exists, and not {args.table}.")
    try:
        data = load_dataset(data_dir=args.data_dir, **dict(args.p))
    except UserError as error:
        parser.error(str(error))
    if not data.binary:
        parser.error("A yes or a no fits only a binary task. Name the harmful labels with -p positive_label.")
    memes = [meme for split in args.splits for meme in data.splits[split]]
    score_table(args.model, memes).to_csv(args.table, index=False)


if __name__ == "__main__":
    main()
