"""Controls for JupyterLab. Under papermill nobody touches them, and the notebook's parameters decide."""

from collections.abc import Callable
from typing import Any

from IPython.display import display
from matplotlib.figure import Figure

from memeutils.viz.style import as_png

REVEAL = "reveal the memes (they may be offensive)"


def explore(draw: Callable[..., Figure], show: bool, **controls: Any) -> None:
    """Redraw `draw(show=..., **values)` whenever a control changes.

    Text makes a text box, (low, high, start) a slider, and a list a menu. `show` is the reveal box's first state.
    """
    import ipywidgets as ui

    def control(name: str, value: Any) -> Any:
        if isinstance(value, str):
            return ui.Text(value, description=name, continuous_update=False)
        if isinstance(value, tuple):
            return ui.IntSlider(value[2], value[0], value[1], description=name, continuous_update=False)
        return ui.Dropdown(options=value, description=name)

    inputs = {name: control(name, value) for name, value in controls.items()}
    inputs["show"] = ui.Checkbox(show, description=REVEAL, indent=False)
    picture = ui.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})

    def redraw(_: Any = None) -> None:
        picture.value = as_png(draw(**{name: item.value for name, item in inputs.items()}))

    for item in inputs.values():
        item.observe(redraw, "value")
    redraw()
    bundle = ui.VBox([ui.HBox(list(inputs.values()), layout={"flex_flow": "row wrap"}), picture])._repr_mimebundle_()
    display(bundle | {"text/plain": "(Run this cell in JupyterLab to get its controls.)"}, raw=True)
