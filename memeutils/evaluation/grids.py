"""Choosing among the cells of a grid. Only validation scores decide, and only on the seeds that all cells have."""

from typing import NamedTuple

from memeutils.core.messages import UserError, notice
from memeutils.evaluation.comparisons import best_first
from memeutils.evaluation.grouping import Systems
from memeutils.evaluation.names import short_name, titles_for


class Grid(NamedTuple):
    name: str  # the system, with the changed settings that all of its cells share
    cells: Systems  # best first, and each on the same seeds
    note: str  # on how the best one was chosen

    @property
    def best(self) -> str:
        return next(iter(self.cells))


def grids_in(systems: Systems, metric: str) -> list[Grid]:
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
    return [_ranked(name, cells, metric) for (name, _), cells in grids.items() if len(cells) > 1]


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


def best_cells(systems: Systems, grids: list[Grid]) -> Systems:
    """Keep only the best cell of each grid, with all of its seeds, and every system that belongs to no grid."""
    for grid in grids:
        notice(f"only one cell of {grid.name} is shown. {grid.note} `compare --split val` ranks them all.")
    beaten = {cell for grid in grids for cell in grid.cells if cell != grid.best}
    return {name: seeds for name, seeds in systems.items() if name not in beaten}
