"""The file format: a zip of `manifest.json` and `arrays.bin`. It holds plain values and arrays, and never code.

In the manifest, a list is a JSON list, and every other container is an object with one key: {"dict": [[key, value],
...]}, {"tuple": [...]} or {"array": [dtype, shape, offset]}, whose numbers lie in `arrays.bin` in C order.
"""

import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import jax
import numpy as np

from msgpass.core.errors import StorageError
from msgpass.storage.atomic import whole_file

FORMAT = 2
_MANIFEST, _ARRAYS = "manifest.json", "arrays.bin"
_KINDS = "biuf"  # the NumPy kinds of array that a file may hold

Saved = dict[str, Any]  # a description, as it is read back from a file


def write(path: str | os.PathLike[str], kind: str, content: object) -> None:
    with whole_file(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        with archive.open(_ARRAYS, "w", force_zip64=True) as file:
            encoded = _Encoder(file).encode(content)
        archive.writestr(_MANIFEST, json.dumps({"msgpass": FORMAT, "kind": kind, "content": encoded}))


def read(path: str | os.PathLike[str], upgrade: Callable[[str, Saved], None] | None = None) -> tuple[str, Any]:
    """The kind of thing that the file holds, and its content. `upgrade` is given both first, if the format is 1."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise StorageError(f"It cannot be opened: {error.strerror}.") from None
    with file:
        if (opening := file.read(2)) and not b"PK".startswith(opening):
            raise _foreign()
        try:
            with zipfile.ZipFile(file) as archive:
                version, kind, content = _read(archive)
        except StorageError:
            raise
        except (zipfile.BadZipFile, OSError, EOFError, RuntimeError, ValueError, TypeError, LookupError) as error:
            raise StorageError(
                f"It is truncated or damaged ({error}). Use an earlier copy, or save it again."
            ) from None
    if version == 1 and upgrade:
        upgrade(kind, content)
    return kind, content


def _read(archive: zipfile.ZipFile) -> tuple[int, str, Any]:
    def member(name: str) -> bytes:
        if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:  # a compressed member could exhaust the memory
            raise _foreign()
        return archive.read(name)

    manifest = json.loads(member(_MANIFEST)) if _MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or "msgpass" not in manifest:
        raise _foreign()
    if manifest["msgpass"] > FORMAT:
        raise StorageError(
            f"It has the newer format {manifest['msgpass']}, and this msgpass reads up to {FORMAT}. Upgrade msgpass."
        )
    return manifest["msgpass"], manifest["kind"], _decode(manifest["content"], member(_ARRAYS))


def _foreign() -> StorageError:
    return StorageError("It was not written by mp.save.")


class _Encoder:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offset = file, 0

    def encode(self, value: object) -> object:
        if isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in _KINDS:
            array = np.asarray(value, value.dtype.newbyteorder("<"))
            self._file.write(array.tobytes())
            self._offset += array.nbytes
            return {"array": [array.dtype.str, array.shape, self._offset - array.nbytes]}
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, Mapping):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [self.encode(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        raise StorageError(
            f"A value of type {type(value).__name__} cannot be saved: only numbers, text and arrays can."
        )


def _decode(value: Any, numbers: bytes) -> Any:
    if isinstance(value, list):
        return [_decode(item, numbers) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        dtype, shape, offset = value["array"]
        if np.dtype(dtype).kind not in _KINDS:
            raise TypeError(f"an array of {dtype}")
        return np.frombuffer(numbers, dtype, math.prod(shape), offset).reshape(shape).copy()
    if "tuple" in value:
        return tuple(_decode(value["tuple"], numbers))
    return dict(_decode(value["dict"], numbers))
