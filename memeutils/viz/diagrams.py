"""Drawings of the two architectures."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from memeutils.viz.style import new_figure

TEXT, PICTURE, JOINT, LATENT = "#cfe3f3", "#fbe3bd", "#e4e4e4", "#cdeee2"


def _flow(nodes: Mapping[str, tuple[float, float, str, str]], arrows: Sequence[str], height: float) -> Figure:
    """Nodes are (x, y, label, colour), and an arrow is written `from>to`."""
    figure = new_figure(10.5, height)
    ax = figure.subplots()
    xs, ys = [node[0] for node in nodes.values()], [node[1] for node in nodes.values()]
    ax.set(xlim=(min(xs) - 0.5, max(xs) + 0.5), ylim=(min(ys) - 0.45, max(ys) + 0.45))
    ax.axis("off")
    boxes = {
        name: ax.text(
            x,
            y,
            label,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.45", "facecolor": colour, "edgecolor": "grey"},
        )
        for name, (x, y, label, colour) in nodes.items()
    }
    for start, end in (arrow.split(">") for arrow in arrows):
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        ax.annotate("", nodes[end][:2], nodes[start][:2], arrowprops={"arrowstyle": "-|>", "color": "#444444", **ends})
    return figure


def dismultihate() -> Figure:
    nodes = {
        "words": (0, 2, "caption, entities,\ndemographics", TEXT),
        "bert": (1, 2, "BERT\nEq. 1", TEXT),
        "s": (2, 2, "sentence s\n(u)", TEXT),
        "ls": (3, 2, "one-hot l_s (D)\nEq. 2-7", LATENT),
        "regions": (0, 0, "regions V\n(N boxes)", PICTURE),
        "attend": (1, 0, "tokens attend to\nregions, Eq. 8-11", PICTURE),
        "v": (2, 0, "v_att (u)\nEq. 12", PICTURE),
        "vp": (3, 0, "latent v_p (D)\nEq. 13", LATENT),
        "score": (2, 1, "score y, Eq. 15", JOINT),
        "match": (3, 1, "matching loss, Eq. 14", LATENT),
    }
    arrows = "words>bert bert>s s>ls regions>attend bert>attend attend>v v>vp s>score v>score ls>match vp>match"
    return _flow(nodes, arrows.split(), 3.3)


def vlbert() -> Figure:
    nodes = {
        "caption": (0, 0, "caption word\n+ its patch's vector", TEXT),
        "entity": (1, 0, "entity\n+ its patch's vector", TEXT),
        "person": (2, 0, "person tag\n+ that person's vector", TEXT),
        "region": (3, 0, "region marker\n+ the region's vector", PICTURE),
        "end": (4, 0, "END\n(no vector)", JOINT),
        "encoder": (2, 1, f"{'add position and segment, then one Transformer encoder over all of them':^150}", JOINT),
        "head": (2, 1.8, "head on [CLS]: a probability for each class", LATENT),
    }
    return _flow(nodes, [*(f"{name}>encoder" for name in list(nodes)[:5]), "encoder>head"], 2.9)
