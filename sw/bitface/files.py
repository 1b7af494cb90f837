"""Where bitface keeps what it can make again, and how it writes what it cannot."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    chosen = os.environ.get("BITFACE_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("bitface")).absolute()


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """A crash leaves the old file or the new one, never half of either."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
