"""Optional dependencies, and what to say when one is missing."""

import importlib
from types import ModuleType

from .errors import BitfaceError


def missing(package: str, extra: str) -> BitfaceError:
    return BitfaceError(
        f"this needs {package}, from bitface's {extra!r} extra: "
        f"run pip install '.[{extra}]' in a clone of bitface"
    )


def need(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing(error.name or module, extra) from error
