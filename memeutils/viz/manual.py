"""The figures of the manual: scores from the published results, and memes from the demo set."""

from pathlib import Path

from memeutils.data import load_dataset
from memeutils.evaluation.runs import with_published
from memeutils.evaluation.tables import comparable
from memeutils.viz import charts, diagrams, gallery
from memeutils.viz.style import save, use_style


def draw_all(folder: Path) -> list[Path]:
    use_style()
    figures = {
        "dismultihate": diagrams.dismultihate(),
        "vlbert": diagrams.vlbert(),
        "demo": gallery.memes(load_dataset("demo").splits["train"][:6], show=True),
    }
    for runs in comparable(with_published()):
        first = min(runs, key=lambda run: len(run.experiment.slug)).experiment
        name = f"{runs[0].record['data']['name']}_{first.profile}" + "_folds" * bool(first.settings.folds)
        figures[name] = charts.scores_beside_floor([run for run in runs if run.experiment.slug == first.slug])
    for name, figure in figures.items():
        save(figure, folder / f"{name}.png")
    return [folder / f"{name}.png" for name in figures]
