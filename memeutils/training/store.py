"""Where a run and its model are kept, and whether those that are there will do."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memeutils.core.devices import pick_device, use_bfloat16
from memeutils.core.files import atomic, digest, file_digest, locked, move, remove_drafts
from memeutils.core.groups import Loop
from memeutils.core.messages import notice, some
from memeutils.data import Dataset
from memeutils.evaluation import Experiment, Run, load_run
from memeutils.evaluation.runs import DamagedRun
from memeutils.evaluation.submissions import write_unlabelled
from memeutils.evaluation.woah import write_submissions
from memeutils.models.systems import SYSTEMS
from memeutils.training.building import starting_weights, tokenizer_source
from memeutils.training.inputs import Inputs
from memeutils.training.network import Network
from memeutils.training.plans import learns, settings_read
from memeutils.training.resume import Checkpoint
from memeutils.training.saved import is_saved, save_model

VERSION = 4  # raise it when a change to augmentation or the loop makes finished runs stale


@dataclass(frozen=True)
class Recipe:
    """All that decides a run's result, and nothing else."""

    settings: dict[str, Any]  # those that its system reads
    made_from: dict[str, str]  # the rest, mostly as hashes

    @classmethod
    def of(cls, experiment: Experiment, dataset: Dataset, inputs: Inputs) -> "Recipe":
        system, settings, model = experiment.system, experiment.settings, SYSTEMS[experiment.system].model
        made_from = {"kit's code": str(VERSION), "model's code": model.code_version}
        made_from |= {"seed": str(experiment.seed), "data": dataset.fingerprint}
        if targets := {meme.id: meme.targets for meme in dataset.memes if meme.targets}:
            made_from["targets"] = digest(targets)  # no model trains on them, but the run holds them
        if learns(model):
            keys = [item.key for item in inputs.prepared.values()]
            made_from["preprocessing"] = digest({stage: str(x) for stage, x in inputs.backends.items()}, keys)
            made_from["weights"] = digest(str(starting_weights(system, settings)))
        if model.reads.text and (folder := Path(tokenizer_source(system, settings))).is_dir():
            files = sorted(file for file in folder.iterdir() if file.suffix in (".json", ".txt", ".model"))
            made_from["tokenizer"] = digest([file_digest(file) for file in files])
        if issubclass(model.Config, Loop) or model.reads.vectors:
            half = use_bfloat16(settings.precision, pick_device(settings.device))
            made_from["precision"] = "bfloat16" if half else "float32"
        return cls({name: getattr(settings, name) for name in settings_read(model, settings, dataset)}, made_from)

    @property
    def key(self) -> str:
        return digest(self.settings, self.made_from)

    def changes_since(self, run: Run) -> list[str]:
        """A setting that is newer than the run counts as having had its default, so adding one leaves runs fresh."""
        then = run.record.get("made_from", {})
        changed = [name for name in {**self.made_from, **then} if self.made_from.get(name) != then.get(name)]
        return changed + sorted(k for k, value in self.settings.items() if value != getattr(run.experiment.settings, k))


class Place:
    def __init__(self, experiment: Experiment, dataset: str, out: Path) -> None:
        self.experiment, self.out = experiment, out
        self.title = f"{experiment.name}, seed {experiment.seed}, on {dataset}"
        self.record = experiment.path(out / "results", dataset).with_suffix(".json")
        self.model, self.submissions = (experiment.path(out / kind, dataset) for kind in ("models", "submissions"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.model):
            remove_drafts(self.model)
            remove_drafts(self.record)
            yield
            self.model.with_suffix(".partial").unlink(missing_ok=True)

    def checkpoint(self, recipe: Recipe) -> Checkpoint:
        return Checkpoint(self.model.with_suffix(".partial"), recipe.key)

    def holds(self, recipe: Recipe) -> bool:
        """Whether the finished run and its model are here. If another run is, it says why that will not do."""
        if not self.record.exists():
            return False
        try:
            run = load_run(self.record)
        except DamagedRun:
            notice(f"training {self.title} again, since a file of its stored run is missing or damaged.")
            return False
        if changes := recipe.changes_since(run):
            notice(f"training {self.title} again, since this has changed: {some(changes)}.")
        elif not is_saved(self.model, run.record["key"]):
            notice(f"training {self.title} again, since a file of its saved model is missing or damaged.")
        else:
            notice(f"reusing the finished run {self.title}.")
            return True
        return False

    def save(self, run: Run, network: Network, units: Sequence[str], dataset: Dataset) -> None:
        if code := SYSTEMS[self.experiment.system].code:
            code.keep_copy(self.out)
        self.make_room()
        save_model(network, self.model, run.record, units, dataset)
        self.save_run(run)

    def save_run(self, run: Run) -> None:
        """Predictions for unlabelled memes go to submission files, and not into the run."""
        (write_submissions if run.record["data"]["name"] == "woah" else write_unlabelled)(run, self.submissions)
        run.only(run.rows("val") | run.rows("test")).save(self.out / "results")

    def load(self) -> Run:
        return replace(load_run(self.record), experiment=self.experiment, model_folder=self.model)

    def stored(self, dataset: Dataset) -> Run | None:
        """The finished run, if today's code made one on these very memes."""
        try:
            run = self.load()
        except DamagedRun:
            return None
        model = SYSTEMS[self.experiment.system].model
        wanted = {"kit's code": str(VERSION), "model's code": model.code_version, "data": dataset.fingerprint}
        made_from = run.record.get("made_from", {})
        if "members" in made_from:
            return run if run.record["data"]["fingerprint"] == dataset.fingerprint else None
        return run if wanted.items() <= made_from.items() else None

    def make_room(self) -> None:
        """Move whatever lies in this run's place to `earlier/<number>/`, which is laid out like an output folder."""
        files = [path for path in map(self.record.with_suffix, (".csv", ".npz", ".json")) if path.exists()]
        folders = [path for path in (self.submissions, self.model) if path.exists()]
        if not files and not folders:
            return
        places = [path.relative_to(self.out) for path in (self.record, self.model, *files, *folders)]
        for number in itertools.count(1):
            earlier = self.out / "earlier" / str(number)
            if not any((earlier / place).exists() for place in places):
                break
        # The run is copied before its model moves, so a stop at any point leaves the two together somewhere.
        for path in files:
            with atomic(earlier / path.relative_to(self.out)) as partial:
                shutil.copy2(path, partial)
        for path in folders:
            move(path, earlier / path.relative_to(self.out))
        for path in reversed(files):
            path.unlink()
        notice(
            f"the earlier run and model of {self.title} are kept: the run in "
            f"{earlier / places[0].parent}, and the model in {earlier / places[1]}."
        )
