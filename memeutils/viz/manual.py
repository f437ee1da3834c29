"""The figures of the manual: a demo meme on its way through the kit, and scores from the published results."""

import tempfile
from pathlib import Path

from memeutils.data import load_dataset
from memeutils.evaluation.runs import with_published
from memeutils.evaluation.tables import by_system
from memeutils.preprocess import Pipeline
from memeutils.training import plan, run_experiment
from memeutils.viz import charts, lessons
from memeutils.viz.style import save, use_style


def draw_all(folder: Path) -> list[Path]:
    use_style()
    demo = load_dataset("demo-targets")
    with tempfile.TemporaryDirectory() as scratch:
        run = run_experiment(plan("vlbert-w", demo, "quick"), demo, scratch)
    meme = Pipeline(run.experiment.settings).prepare(demo.splits["test"][0].image)
    figures = {"journey": lessons.journey(meme, dict(zip(run.classes, run.scores()[0], strict=True)))}
    published = [run for run in with_published() if run.experiment.profile == "cpu" and not run.experiment.slug]
    for name in ("multioff", "harmeme", "harmeme-targets"):
        systems = by_system([run for run in published if run.record["data"]["name"] == name])
        figures[f"{name}_cpu"] = charts.best_first(systems)
    for name, figure in figures.items():
        save(figure, folder / f"{name}.png")
    return [folder / f"{name}.png" for name in figures]
