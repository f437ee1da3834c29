"""The assets folder: published checkpoints, tags and features that a user has fetched, under their original names."""

from pathlib import Path

from memeutils.core.messages import UserError, notice, some

USED: set[Path] = set()  # the files that this process has taken


def matching(assets: str, *patterns: str) -> list[Path]:
    """Return the files anywhere under the folder that match the first pattern that matches any."""
    if not assets:
        return []
    folder = Path(assets).expanduser()
    if not folder.is_dir():
        raise UserError(f"The assets folder {folder} does not exist. Check the path given as --assets.")
    for pattern in patterns:
        found = sorted(path for path in folder.rglob(pattern) if path.is_file() and not path.name.startswith("."))
        if found:
            return found
    return []


def take(path: Path) -> Path:
    """Note that a file is used, so that `name_unused` does not name it."""
    USED.add(path.resolve())
    return path


def find_assets(assets: str, *patterns: str) -> list[Path]:
    """Return all files that match, and note them as used."""
    return list(map(take, matching(assets, *patterns)))


def find_asset(assets: str, *patterns: str) -> Path | None:
    """Return the first file that matches, and note it as used."""
    found = matching(assets, *patterns)
    return take(found[0]) if found else None


def need_asset(assets: str, why: str, *patterns: str) -> Path:
    """Return the file that a chosen back end needs. A back end that the user chose never falls back."""
    if found := find_asset(assets, *patterns):
        return found
    raise UserError(f"{why} needs the file {patterns[0]}. Put it in a folder and give that as --assets.")


def name_unused(assets: str) -> None:
    """Name the files that nothing has used. A misnamed file would otherwise be replaced by a stand-in in silence."""
    unused = [path for path in matching(assets, "*") if path.resolve() not in USED and path.name != "lock.mdb"]
    names = [path.relative_to(Path(assets).expanduser()) for path in unused]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    if names:
        notice(
            f"under --assets, these files are not used here: {some(names, 20)}. "
            "Published files must keep their own names, and an archive of features must be unpacked."
        )
