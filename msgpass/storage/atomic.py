"""Files that are written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgpass.core.errors import InputError


def _check_target(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs under any name."""
    if not path.resolve().parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    for source in inputs:
        if path.samefile(source):
            raise InputError(f"Cannot write {path}: it is the input {source}. Choose another name.")


@contextmanager
def whole_file(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Gives a draft path of the same name. The draft takes the place of `path` only if the block succeeds."""
    _check_target(Path(path), inputs)
    target = Path(path).resolve()  # a link keeps pointing at the file
    try:
        drafts = tempfile.TemporaryDirectory(prefix=".msgpass-", dir=target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    with drafts as folder:
        draft = Path(folder, Path(path).name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
