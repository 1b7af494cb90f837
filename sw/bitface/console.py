"""What bitface tells a person while it works. All of it goes to stderr."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on written as an escape."""
    joiners = "\u200c\u200d\u00a0\u3000"  # Real names have these, though isprintable() says no.
    return "".join(c if c.isprintable() or c in joiners else ascii(c)[1:-1] for c in text)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def track(
    items: Iterable[T], description: str, total: int | None = None, done: int = 0
) -> Iterator[T]:
    """`items`, with a progress bar if a terminal is there to show it."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        yield from progress.track(items, total, done, description=description)
