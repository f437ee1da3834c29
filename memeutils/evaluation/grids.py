"""Choosing among the cells of a grid. Only validation scores decide, and only on the seeds that all cells have."""

from dataclasses import replace
from typing import NamedTuple

from memeutils.core.messages import UserError, notice
from memeutils.evaluation.comparisons import best_first
from memeutils.evaluation.grouping import Systems
from memeutils.evaluation.names import short_name, titles_for
from memeutils.evaluation.run import Run


class Grid(NamedTuple):
    name: str  # the system, with the changed settings that all of its cells share
    cells: Systems  # best first, and each on the same seeds
    note: str  # on how the best one was chosen

    @property
    def best(self) -> str:
        return next(iter(self.cells))


def grids_in(systems: Systems, metric: str, split: str = "test") -> list[Grid]:
    """Find the grids. Two of one system stay apart if they differ in its code, or in a setting that neither varies."""
    varied: dict[str, set[str]] = {}
    cells: Systems = {}
    for name, seeds in systems.items():
        spec = seeds[0].experiment
        settings = {setting for run in seeds for setting in run.experiment.grid}
        if settings and seeds[0].has_validation:
            cells[name] = seeds
            varied.setdefault(spec.system, set()).update(settings)
        elif settings:
            notice(f"no cell of {spec.system} is chosen, since it has no validation memes that it did not train on.")

    grids: dict[tuple[str, str | None], Systems] = {}
    for name, seeds in cells.items():
        shared_name = short_name(seeds[0], without=varied[seeds[0].experiment.system])
        code = seeds[0].record["made_from"].get("model's code")
        grids.setdefault((shared_name, code), {})[name] = seeds
    ranked = [_ranked(name, cells, metric) for (name, _), cells in grids.items() if len(cells) > 1]
    return [_nested(grid, metric) for grid in ranked] if split == "test" else ranked


def _ranked(name: str, cells: Systems, metric: str) -> Grid:
    shared = set.intersection(*({run.experiment.seed for run in seeds} for seeds in cells.values()))
    if not shared:
        raise UserError(f"The cells of {name} have no seed in common. Sweep the whole grid with the same --seeds.")
    on_shared_seeds = {cell: [run for run in seeds if run.experiment.seed in shared] for cell, seeds in cells.items()}
    ranked = best_first(on_shared_seeds, metric, "val")

    best, *others = (seeds[0] for seeds in ranked.values())
    settings = best.experiment.settings_read
    varied = sorted({setting for run in (best, *others) for setting in run.experiment.grid} & settings.keys())
    values = ", ".join(f"{setting}={settings[setting]}" for setting in varied)
    note = (
        f"This is the best of {len(cells)} cells ({values}), chosen by mean validation {titles_for(best)[metric]} "
        f"on seed(s) {', '.join(map(str, sorted(shared)))}."
    )
    return Grid(name, ranked, note)


def _nested(grid: Grid, metric: str) -> Grid:
    """In a cross-validation each fold chooses its own cell, since its test memes are other folds' validation memes."""
    folds = grid.cells[grid.best][0].folds()
    if folds is None:
        return grid
    chosen = {}
    for fold in sorted(set(folds.tolist())):
        in_fold = {cell: [run.only(run.arrays["folds"] == fold) for run in runs] for cell, runs in grid.cells.items()}
        chosen[fold] = next(iter(best_first(in_fold, metric, "val")))
    if set(chosen.values()) == {grid.best}:
        return grid
    by_seed = {cell: {run.experiment.seed: run for run in runs} for cell, runs in grid.cells.items()}
    tuned = [_joined({fold: by_seed[cell][seed] for fold, cell in chosen.items()}) for seed in by_seed[grid.best]]
    name = f"{grid.name},tuned in each fold" if "@" in grid.name else f"{grid.name}@tuned in each fold"
    choices = "; ".join(f"fold {fold}: {cell}" for fold, cell in chosen.items())
    note = f"Each fold has the best of {len(grid.cells)} cells on its own validation memes ({choices})."
    return Grid(grid.name, {name: tuned, **grid.cells}, note)


def _joined(by_fold: dict[int, Run]) -> Run:
    """One cross-validation, with each fold's predictions from another run on the same memes."""
    first = next(iter(by_fold.values()))
    predictions = first.predictions.copy()
    arrays = {name: array.copy() for name, array in first.arrays.items() if name in ("folds", "thresholds", "votes")}
    for fold, run in by_fold.items():
        rows = arrays["folds"] == fold
        predictions.iloc[rows, 3:] = run.predictions.iloc[rows, 3:].to_numpy()
        for name, values in arrays.items():
            values[rows] = run.arrays[name][rows]
    return replace(first, predictions=predictions, arrays=arrays)


def best_cells(systems: Systems, grids: list[Grid]) -> Systems:
    """Keep only the best cell of each grid, with all of its seeds, and every system that belongs to no grid."""
    for grid in grids:
        notice(f"only one cell of {grid.name} is shown. {grid.note} `compare --split val` ranks them all.")
    best = {grid.best: systems.get(grid.best, grid.cells[grid.best]) for grid in grids}
    beaten = {cell for grid in grids for cell in grid.cells} - best.keys()
    return {name: seeds for name, seeds in (systems | best).items() if name not in beaten}
