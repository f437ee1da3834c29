"""One look for every figure."""

import io
import warnings
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from PIL import Image

from memeutils.core.outputs import write_output

COLOURS = sns.color_palette("colorblind")
DPI = 90


def use_style() -> None:
    sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.85)
    mpl.rcParams["text.parse_math"] = False  # a `$` in a caption is a dollar sign
    pd.set_option("display.max_colwidth", 300, "display.html.use_mathjax", False)


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained", dpi=DPI)


def as_png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="png", dpi=DPI)
    return stream.getvalue()


def save(figure: Figure, path: Path) -> None:
    write_output(path, as_png(figure))


def light_copy(path: Path) -> bytes:
    """Photographs as JPEG and plots in 256 colours, which keeps a notebook light enough to view on GitHub."""
    picture, stream = Image.open(path).convert("RGB"), io.BytesIO()
    picture.save(stream, "JPEG", quality=88)
    if stream.tell() >= path.stat().st_size / 2:  # JPEG saves little, so it is a plot
        stream = io.BytesIO()
        picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(stream, "PNG")
    return stream.getvalue()


def show_and_save(figure: Figure, path: Path) -> None:
    """Save a figure, and show it in the notebook."""
    from IPython import display

    save(figure, path)
    plt.close(figure)  # or Jupyter would show a figure of pyplot's a second time
    display.display(display.Image(light_copy(path), alt=path.stem.replace("_", " ")))
