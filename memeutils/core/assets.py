"""The assets folder: published checkpoints, tags and features that a user has fetched, under their original names."""

from pathlib import Path

from memeutils.core.messages import UserError


def find_assets(assets: str, *patterns: str) -> list[Path]:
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


def find_asset(assets: str, *patterns: str) -> Path | None:
    return next(iter(find_assets(assets, *patterns)), None)


def need_asset(assets: str, why: str, *patterns: str) -> Path:
    """The file that a chosen back end needs. A back end that the user chose never falls back."""
    if found := find_asset(assets, *patterns):
        return found
    raise UserError(f"{why} needs the file {patterns[0]}. Put it in a folder and give that as --assets.")
