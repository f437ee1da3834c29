"""A download as it comes (a zip, the unpacked folder or its parent), as a list of files. It is never changed."""

import os
import re
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic, digest, locked
from memeutils.core.images import is_image
from memeutils.core.messages import UserError, notice, some
from memeutils.data.limits import check_folder
from memeutils.data.rows import Row
from memeutils.data.tables import EMBEDDED

UPLOAD = re.compile(r"(?:https?://[^/]+)?/data/(?:upload|local-files)/(?:.*[/=])?(.+)")  # as Label Studio writes it
UTF8_FLAG = 0x800


def _name_key(name: str) -> str:
    """Spell a name so that letter case, and the way its accents are encoded, do not matter."""
    return unicodedata.normalize("NFC", name).casefold()


def _stem_key(stem: str) -> str:
    """Spell `007`, `7` and `7.0` alike, since a spreadsheet turns the first into the others."""
    number = stem.removesuffix(".0")
    return number.lstrip("0") if number.isdecimal() else _name_key(stem)


def _upload_key(name: str) -> str:
    """Spell a name as Label Studio does, which turns spaces into underscores and drops most other signs."""
    return re.sub(r"[^-\w.]", "", _name_key(name).replace(" ", "_"))


class Source:
    """The files of a folder or zip, indexed by name.

    Data that is not `for_training` is only scored by a saved model, so it may lack a training split, and pictures.
    """

    def __init__(self, path: str | Path, for_training: bool = True) -> None:
        self.for_training = for_training
        self.given = Path(path).expanduser().resolve()
        if not self.given.exists():
            raise UserError(f"There is no folder or zip at {self.given}. Check the path.")
        if self.given.is_file() and self.given.suffix.lower() != ".zip":
            raise UserError(f"{self.given} is a file. Give the folder that holds it, or a zip.")
        self.root = _unpack(self.given) if self.given.is_file() else self.given
        self.files = list_files(self.root)
        zips = [file for file in self.files if file.suffix.lower() == ".zip"]
        if len(zips) == 1 and not any(is_image(file) for file in self.files):  # the folder that the zip was saved to
            self.files += list_files(_unpack(zips[0]))
        self._named: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._named[_name_key(file.name)].append(file)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._uploaded: dict[str, list[Path]] = defaultdict(list)
        for file in filter(is_image, self.files):
            self._by_stem[_stem_key(file.stem)].append(file)
            self._uploaded[_upload_key(file.name)].append(file)

    def named(self, name: str) -> list[Path]:
        """Return the files with this name, in any letter case."""
        return self._named.get(_name_key(name), [])

    def with_stem(self, stem: str) -> list[Path]:
        """Return the pictures with this name before their suffix."""
        return self._by_stem.get(_stem_key(stem), [])

    def beside(self, file: Path, name: str) -> Path | None:
        """Return the file with this name in the same folder, if there is one."""
        return next((other for other in self.named(name) if other.parent == file.parent), None)

    def need_beside(self, file: Path, name: str) -> Path:
        """Return the file with this name in the same folder, which must be there."""
        found = self.beside(file, name)
        if found is None:
            raise UserError(f"{name} is missing from {file.parent}. Download the data set again.")
        return found

    def find(self, name: str, fits: Callable[[Path], bool] = lambda file: True) -> Path | None:
        """Find the one file with this name that `fits`. Several are refused."""
        found = [file for file in self.named(name) if fits(file)]
        if len(found) > 1:
            raise UserError(f"{self.given} holds {name} more than once: {some(found)}. Give the folder of just one.")
        return found[0] if found else None

    def image(self, row: Row, folder: Path) -> Path:
        """Find the picture that a row names: in `folder`, or else the one file elsewhere with that name."""
        written = row.need("image").replace("\\", "/")
        upload = UPLOAD.fullmatch(written)
        if upload:
            uploaded = unquote(upload[1])
            original = re.sub(r"^[0-9a-f]{8}-", "", uploaded)  # Label Studio puts a random prefix before the name
            found = self._uploaded.get(_upload_key(uploaded)) or self._uploaded.get(_upload_key(original), [])
            return _only(found, row, original) or folder / original
        name = PurePosixPath(written)
        if Path(written).parent == cache_dir() / EMBEDDED:
            return Path(written)
        expected = Path(os.path.normpath(folder / name))
        if not (expected.is_relative_to(folder) or expected.is_relative_to(self.root)):
            raise UserError(f"{row.where}: its image lies outside the data folder. Move the image into it.")
        found = self.named(name.name)
        if expected in found:
            return expected
        ending = [_name_key(part) for part in name.parts]
        found = [file for file in found if [_name_key(part) for part in file.parts[-len(ending) :]] == ending]
        if not found and len(name.parts) == 1:
            found = self.with_stem(name.name)
        return _only(found, row, name) or row.absent_image(expected, folder)


def _only(found: list[Path], row: Row, name: object) -> Path | None:
    if len(found) > 1:
        raise UserError(f"{row.where}: {name} could be any of {some(found)}. Write its whole name and folder.")
    return found[0] if found else None


def list_files(root: Path) -> list[Path]:
    """List the files under a folder in a fixed order, without the hidden ones."""
    files: list[Path] = []
    seen = set()
    size = 0
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:  # a link back to a folder that we have been in
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        found = [Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))]
        files += found
        check_folder(root, len(files), size)  # before the time that it takes to measure them
        for file in found:
            with suppress(OSError):  # a link to nothing is named later, as a missing image
                size += file.stat().st_size
        check_folder(root, len(files), size)
    return files


def _unpack(path: Path) -> Path:
    """Unpack a zip into the cache, unless it is there and whole."""
    status = path.stat()
    target = cache_dir() / "unpacked" / digest(path, status.st_size, status.st_mtime_ns)
    try:
        with locked(target), zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            check_folder(path, len(members), sum(member.file_size for member in members))
            for member in members:
                if not member.flag_bits & UTF8_FLAG:
                    with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so
                        member.filename = member.filename.encode("cp437").decode("utf-8")
            sizes = sorted(member.file_size for member in members if not member.is_dir())
            unpacked_sizes = sorted(file.stat().st_size for file in target.rglob("*") if file.is_file())
            if target.is_dir() and sizes == unpacked_sizes:
                return target
            notice(f"unpacking {path.name} into the cache.")
            with atomic(target) as partial:
                partial.mkdir()
                archive.extractall(partial, members)  # it drops drives and `..` from names, so nothing lands outside
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise UserError(f"{path} is not a whole zip file. Download it again.") from None
    except RuntimeError:
        raise UserError(f"{path} has a password or an unusual compression. Unpack it and give the folder.") from None
    return target
