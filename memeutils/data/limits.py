"""How large a data set may be. The limits are checked before and during reading."""

from pathlib import Path

from memeutils.core.messages import UserError

# In memory, a caption with an emoji takes four bytes for each character. A table at these limits takes about 2 GB.
MAX_BYTES = 200 * 2**20  # of a table, once it is unpacked, without the pictures that it holds
MAX_ROWS = 500_000
MAX_COLUMNS = 20_000
MAX_CELLS = 10_000_000  # each item of a list is a cell
MAX_CHARACTERS = 20_000  # of a caption, or of any other cell that is used
MAX_FILES = 300_000
MAX_FOLDER_BYTES = 50 * 2**30


def check_table(path: Path, size: int = 0, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    """Refuse a table of which any measure is over its limit. The size is in bytes."""
    if size > MAX_BYTES:
        limit = f"{MAX_BYTES >> 20} MB"
    elif rows > MAX_ROWS:
        limit = f"{MAX_ROWS:,} rows"
    elif columns > MAX_COLUMNS:
        limit = f"{MAX_COLUMNS:,} columns"
    elif cells > MAX_CELLS:
        limit = f"{MAX_CELLS:,} cells"
    else:
        return
    raise UserError(f"{path} is over the limit of {limit} for a data set's tables. Use a part of it.")


def check_folder(path: Path, files: int, size: int) -> None:
    """Refuse a folder or zip with too many files or bytes."""
    if files > MAX_FILES:
        limit = f"{MAX_FILES:,} files"
    elif size > MAX_FOLDER_BYTES:
        limit = f"{MAX_FOLDER_BYTES >> 30} GB"
    else:
        return
    raise UserError(f"{path} is over the limit of {limit}. Give the data set's own folder, or a part of it.")
