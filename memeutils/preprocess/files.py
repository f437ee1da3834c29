"""The work of `memeutils preprocess`: preparing images that belong to no data set."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from memeutils.core.images import UnreadableImage
from memeutils.core.messages import UserError, some
from memeutils.core.outputs import check_replaceable, write_output
from memeutils.core.threads import in_threads
from memeutils.data import Meme
from memeutils.data.duplicates import signature
from memeutils.data.scoring import image_files
from memeutils.preprocess.faults import blamed_on_image
from memeutils.preprocess.pipeline import Pipeline
from memeutils.preprocess.prepared import Prepared
from memeutils.preprocess.stages import Stages
from memeutils.settings import Settings


def preprocess_files(paths: Sequence[Path], settings: Settings, out: Path | None = None) -> Iterator[Prepared]:
    """Prepare files, or folders of them. `out` gets each cleaned picture, in the same subfolder as its original."""
    files = image_files(paths, out)
    targets = {} if out is None else {file: out / _relative(file, paths).with_suffix(".png") for file in files}
    if out is not None and any(file.resolve().parent == out.resolve() for file in files):
        raise UserError(f"{out} holds the originals, which are never overwritten. Choose another --out.")
    names = Counter(str(target).casefold() for target in targets.values())
    clashes = [name for name, count in names.items() if count > 1]
    if clashes:
        raise UserError(
            f"Several images would be saved under one name ({some(clashes)}). Give them separate --out folders."
        )
    check_replaceable(targets.values())
    pipeline = Pipeline(settings)
    if settings.entities == "google":
        pipeline.ask_google([Meme(str(file), file) for file in files if signature(file)])

    def prepare(file: Path) -> Prepared:
        prepared = pipeline.prepare(file)
        if file in targets:
            picture = io.BytesIO()
            _cleaned_original(pipeline.stages(file)).save(picture, "PNG")
            write_output(targets[file], picture.getvalue())
        return prepared

    return _each_readable(files, prepare, pipeline.backends.workers)


def _relative(file: Path, given: Sequence[Path]) -> Path:
    folder = next((path for path in given if path in file.parents), file.parent)
    return file.relative_to(folder)


def _each_readable(files: Sequence[Path], work: Callable[[Path], Prepared], workers: int) -> Iterator[Prepared]:
    """Yield the work's results. Unreadable images are named in one error, once the rest are done."""

    def attempt(file: Path) -> Prepared | UnreadableImage:
        try:
            return blamed_on_image(lambda: work(file), file)
        except UnreadableImage as error:
            return error

    faults = []
    for result in in_threads(attempt, files, workers):
        if isinstance(result, UnreadableImage):
            faults.append(str(result))
        else:
            yield result
    if faults:
        raise UserError("\n".join(faults))


def _cleaned_original(stages: Stages) -> Image.Image:
    """Return the cleaned picture at the file's own size, with every pixel away from the text as it was."""
    mask = Image.fromarray(stages.mask).resize(stages.file_size)
    return Image.composite(stages.cleaned.resize(stages.file_size), stages.original, mask)
