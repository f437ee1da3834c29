"""The assets folder: published checkpoints, tags and features that a user has fetched, under their original names."""

from pathlib import Path

from memeutils.core.messages import UserError, notice, some

USED: set[Path] = set()  # the files that this process has taken


def matching(assets: str, *patterns: str) -> list[Path]:
    """The files anywhere under the folder that match the first pattern that matches any."""
    if not assets:
        return []
    folder = Path(assets).expanduser()
    if not folder.is_dir():
        raise UserError(f"The assets folder {folder} does not exist. Check the path given as --assets.")
    for pattern in patterns:
        if found := sorted(path for path in folder.rglob(pattern) if path.is_file() and path.name[0] != "."):
            return found
    return []


def take(path: Path) -> Path:
    USED.add(path.resolve())
    return path


def find_assets(assets: str, *patterns: str) -> list[Path]:
    return list(map(take, matching(assets, *patterns)))


def find_asset(assets: str, *patterns: str) -> Path | None:
    return next(map(take, matching(assets, *patterns)), None)


def need_asset(assets: str, why: str, *patterns: str) -> Path:
    """The file that a chosen back end needs. A back end that the user chose never falls back."""
    if found := find_asset(assets, *patterns):
        return found
    raise UserError(f"{why} needs the file {patterns[0]}. Put it in a folder and give that as --assets.")


def name_unused(assets: str) -> None:
    """A file under a name that we do not know would otherwise be replaced by a stand-in in silence."""
    idle = [path for path in matching(assets, "*") if path.resolve() not in USED and path.name != "lock.mdb"]
    names = [path.relative_to(Path(assets).expanduser()) for path in idle]
    if names := [name for name in names if not any(part[0] == "." for part in name.parts)]:
        notice(
            f"under --assets, these files are not used here: {some(names, 20)}. "
            "Published files must keep their own names, and an archive of features must be unpacked."
        )
