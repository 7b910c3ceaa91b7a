"""Saving and loading."""

from msgpass.storage.archive import StorageError
from msgpass.storage.files import load, save

__all__ = ["StorageError", "load", "save"]
