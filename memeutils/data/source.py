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


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _plain(stem: str) -> str:
    """A table may name `007.png` as `007`, which a spreadsheet then turns into `7` or `7.0`."""
    number = stem.removesuffix(".0")
    return number.lstrip("0") if number.isdecimal() else _fold(stem)


def _as_uploaded(name: str) -> str:
    """Label Studio turns spaces into underscores, and drops most other signs."""
    return re.sub(r"[^-\w.]", "", _fold(name).replace(" ", "_"))


class Source:
    def __init__(self, path: str | Path) -> None:
        self.given = Path(path).expanduser().resolve()
        if not self.given.exists():
            raise UserError(f"There is no folder or zip at {self.given}. Check the path.")
        if self.given.is_file() and self.given.suffix.lower() != ".zip":
            raise UserError(f"{self.given} is a file. Give the folder that holds it, or a zip.")
        self.root = _unpack(self.given) if self.given.is_file() else self.given
        self.files = _list_files(self.root)
        zips = [file for file in self.files if file.suffix.lower() == ".zip"]
        if len(zips) == 1 and not any(is_image(file) for file in self.files):  # the folder that the zip was saved to
            self.files += _list_files(_unpack(zips[0]))
        self._named: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._named[_fold(file.name)].append(file)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._uploaded: dict[str, list[Path]] = defaultdict(list)
        for file in filter(is_image, self.files):
            self._by_stem[_plain(file.stem)].append(file)
            self._uploaded[_as_uploaded(file.name)].append(file)

    def named(self, name: str) -> list[Path]:
        """The files with this name, in any letter case."""
        return self._named.get(_fold(name), [])

    def with_stem(self, stem: str) -> list[Path]:
        return self._by_stem.get(_plain(stem), [])

    def beside(self, file: Path, name: str) -> Path | None:
        return next((other for other in self.named(name) if other.parent == file.parent), None)

    def need_beside(self, file: Path, name: str) -> Path:
        if found := self.beside(file, name):
            return found
        raise UserError(f"{name} is missing from {file.parent}. Download the data set again.")

    def find(self, name: str, fits: Callable[[Path], bool] = lambda file: True) -> Path | None:
        """The one file that marks a data set."""
        found = [file for file in self.named(name) if fits(file)]
        if len(found) > 1:
            raise UserError(f"{self.given} holds {name} more than once: {some(found)}. Give the folder of just one.")
        return found[0] if found else None

    def image(self, row: Row, folder: Path) -> Path:
        """The picture that a row names. If it is not in `folder`, the one file elsewhere with that name."""
        written = row.need("image").replace("\\", "/")
        if upload := UPLOAD.fullmatch(written):
            names = (unquote(upload[1]), re.sub(r"^[0-9a-f]{8}-", "", unquote(upload[1])))
            found = self._uploaded.get(_as_uploaded(names[0])) or self._uploaded.get(_as_uploaded(names[1]), [])
            return _only(found, row, names[1]) or folder / names[1]
        name = PurePosixPath(written)
        if Path(written).parent == cache_dir() / EMBEDDED:
            return Path(written)
        expected = Path(os.path.normpath(folder / name))
        if not (expected.is_relative_to(folder) or expected.is_relative_to(self.root)):
            raise UserError(f"{row.where}: its image lies outside the data folder. Move the image into it.")
        found = self.named(name.name)
        if expected in found:
            return expected
        ending = [_fold(part) for part in name.parts]
        found = [file for file in found if [_fold(part) for part in file.parts[-len(ending) :]] == ending]
        if not found and len(name.parts) == 1:
            found = self.with_stem(name.name)
        return _only(found, row, name) or row.absent_image(expected, folder)


def _only(found: list[Path], row: Row, name: object) -> Path | None:
    if len(found) > 1:
        raise UserError(f"{row.where}: {name} could be any of {some(found)}. Write its whole name and folder.")
    return found[0] if found else None


def _list_files(root: Path) -> list[Path]:
    files: list[Path] = []
    seen, size = set(), 0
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
    with locked(target):
        _extract(path, target)
    return target


def _extract(path: Path, target: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            check_folder(path, len(members), sum(member.file_size for member in members))
            for member in (member for member in members if not member.flag_bits & UTF8_FLAG):
                with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so
                    member.filename = member.filename.encode("cp437").decode("utf-8")
            sizes = sorted(member.file_size for member in members if not member.is_dir())
            if target.is_dir() and sizes == sorted(x.stat().st_size for x in target.rglob("*") if x.is_file()):
                return
            notice(f"unpacking {path.name} into the cache.")
            with atomic(target) as partial:
                partial.mkdir()
                archive.extractall(partial, members)  # it drops drives and `..` from names, so nothing lands outside
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise UserError(f"{path} is not a whole zip file. Download it again.") from None
    except RuntimeError:
        raise UserError(f"{path} has a password or an unusual compression. Unpack it and give the folder.") from None
