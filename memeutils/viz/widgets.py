"""Controls for JupyterLab. Under papermill nobody touches them, and the notebook's parameters decide."""

import html
from collections.abc import Callable
from typing import Any, NamedTuple

from IPython.display import display
from matplotlib.figure import Figure

from memeutils.viz.style import as_png

REVEAL = "reveal the memes (they may be offensive)"
PLAIN = '<pre style="white-space: pre-wrap; overflow-wrap: anywhere; font: inherit">{}</pre>'  # MathJax skips a pre


class View(NamedTuple):
    """What `explore` shows for one choice of its controls."""

    figure: Figure
    text: str = ""  # it stands above the figure
    pages: int = 0  # if given, the last value of the slider `page`


def explore(draw: Callable[..., Figure | View], show: bool | Callable[[], bool], **controls: Any) -> None:
    """Redraw `draw(show=..., **values)` whenever a control changes.

    Text makes a text box, (low, high, start) a slider, and a list a menu. A new choice takes `page` back to its start.
    `show` is the reveal box's first state. If it is a function and later turns false, the box is cleared.
    """
    import ipywidgets as ui

    def control(name: str, value: Any) -> Any:
        if isinstance(value, str):
            return ui.Text(value, description=name, continuous_update=False)
        if isinstance(value, tuple):
            low, high, start = value
            return ui.IntSlider(start, low, high, description=name, continuous_update=False)
        return ui.Dropdown(options=value, description=name)

    allowed = show if callable(show) else lambda: show
    was_allowed = allowed()
    inputs = {name: control(name, value) for name, value in controls.items()}
    inputs["show"] = ui.Checkbox(was_allowed, description=REVEAL, indent=False)
    words = ui.HTML()
    picture = ui.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})

    def redraw(change: Any = None) -> None:
        nonlocal was_allowed
        withdrawn = was_allowed and not allowed()
        was_allowed = allowed()
        if withdrawn:
            inputs["show"].value = False
        if "page" in inputs and change and change.owner not in (inputs["page"], inputs["show"]):
            inputs["page"].value = inputs["page"].min
        view = draw(**{name: item.value for name, item in inputs.items()})
        figure, text, pages = view if isinstance(view, View) else View(view)
        picture.value = as_png(figure)
        words.value = PLAIN.format(html.escape(text))
        if pages:
            inputs["page"].max = pages

    for item in inputs.values():
        item.observe(redraw, "value")
    redraw()
    box = ui.VBox([ui.HBox(list(inputs.values()), layout={"flex_flow": "row wrap"}), words, picture])
    shown = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
    plain = "(Run this cell in JupyterLab to get its controls.)"
    display({"application/vnd.jupyter.widget-view+json": shown, "text/plain": plain}, raw=True)
