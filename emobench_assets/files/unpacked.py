"""Reading a benchmark that came as a zip as if it were a folder."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emobench_assets.errors import InputError
from emobench_assets.files.archives import unpack


def is_zip(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the benchmark's folder or zip.")
    return path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))


@contextmanager
def unpacked(archive: Path, folder: Path) -> Iterator[None]:
    """An error in the block names the archive, which the user knows, in place of the folder."""
    unpack(archive, folder)
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(archive))) from None
