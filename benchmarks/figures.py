"""The figures of the manual: a demo meme on its way through the kit, and the published results."""

import tempfile
from pathlib import Path

from memeutils.core.files import shipped
from memeutils.data import load_dataset
from memeutils.evaluation import load_runs, pool_folds
from memeutils.preprocess import Pipeline
from memeutils.training.plan import plan
from memeutils.training.train import train_or_reuse
from memeutils.viz import lessons, overview
from memeutils.viz.style import save, use_style


def draw_all(folder: Path) -> list[Path]:
    use_style()
    demo = load_dataset("demo-targets")
    with tempfile.TemporaryDirectory() as scratch:
        run = train_or_reuse(plan("vlbert-w", demo, "quick"), demo, scratch)
    meme = Pipeline(run.experiment.settings).prepare(demo.splits["test"][0].image)
    figures = {"journey": lessons.journey(meme, dict(zip(run.classes, run.scores()[0], strict=True)))}
    published = pool_folds(load_runs(shipped("results")))
    figures |= {"scores": overview.scores(published), "units": overview.units_and_groups(published)}
    figures["claims"] = overview.claims(published)
    for name, figure in figures.items():
        save(figure, folder / f"{name}.png")
    return [folder / f"{name}.png" for name in figures]
