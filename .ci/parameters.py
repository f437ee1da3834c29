"""Print `docs/parameters.md`, from the fields of `Session` and of `memeutils/settings.py` and the text under each."""

import ast
import inspect
import textwrap
from dataclasses import MISSING, fields
from itertools import pairwise

from memeutils.session import Session
from memeutils.settings import GROUPS, PROFILES

PAGE = """# Parameters

<!-- `python .ci/parameters.py` prints this page. Edit `memeutils/settings.py`, and not this file. -->

Give any of these as `-p NAME VALUE` on a command line, as a keyword in Python, or as a line in a notebook's \
parameters cell. A misspelt name is refused.

A run is named after the settings that you changed, as in `dismultihate@mu=0.5`. A setting that none of the chosen \
systems reads gets a notice, and makes no new run.

## What to run

{session}

## Profiles

A profile is a set of values. A system may change some of them, and your own values come last.

- `cpu` has the defaults below, and is meant for real data.
- `quick` is meant for the demo set. It has fewer memes, layers and regions, and smaller pictures.
- `paper` has the papers' sizes and values.

The tables give a profile's value where it differs from the default. The values of each system are in \
`memeutils/models/systems.py` and in its model's file.

{groups}

## Environment variables

- `MEMEUTILS_CACHE` moves the cache. `memeutils cache --clear` empties it, except for Google's paid answers.
- `MEMEUTILS_MODELS` is the folder of fetched models, if that is not `weights`.
- `MEMEUTILS_HUB_ONLY=1` stops EasyOCR's and NLTK's downloads, and `HF_HUB_OFFLINE=1` stops all downloads.
- `EASYOCR_MODULE_PATH` and `NLTK_DATA` are the folders of those two packages' files.
- `GOOGLE_API_KEY` and `MEMEUTILS_VISION_ENDPOINT` are for Google's Vision API."""


def meanings(group):
    """The string that stands under each field, by the field's name."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(group))).body
    return {
        line.target.id: below.value.value
        for line, below in pairwise(definition.body)
        if isinstance(line, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def shown(value):
    if value is MISSING or value == "":
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def table(group):
    rows, meaning = ["| name | default | meaning |", "|---|---|---|"], meanings(group)
    for field in fields(group):
        defaults = [shown(field.default)]
        defaults += [f"{name}: {shown(x[field.name])}" for name, x in PROFILES.items() if field.name in x]
        text = meaning[field.name]
        if "choices" in field.metadata:
            text += f" One of {', '.join(map(shown, field.metadata['choices']))}."
        rows.append(f"| `{field.name}` | {'; '.join(defaults)} | {text} |")
    return "\n".join(rows)


TITLES = {"FineTuning": "Fine-tuning", "Loop": "Training loop"}
sections = [f"## {TITLES.get(x.__name__, x.__name__)}\n\n{inspect.getdoc(x)}\n\n{table(x)}" for x in GROUPS]
print(PAGE.format(session=table(Session), groups="\n\n".join(sections)))
