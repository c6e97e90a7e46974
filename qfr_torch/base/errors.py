"""The one exception for a user's mistake, and the wording that its messages share."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

_LONGEST_QUOTE, _MOST_CHOICES = 100, 30


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the place, the cause and the remedy."""


class Note(UserWarning):
    """How some input was read, where its reader had to judge. Nothing need be wrong."""


def quoted(text: object) -> str:
    """``text`` in quotes, cut so that no message holds more than a line of the input."""
    shown = repr(str(text)[:_LONGEST_QUOTE])
    return shown if len(shown) < _LONGEST_QUOTE else f"{shown[: _LONGEST_QUOTE - 4]}…{shown[0]}"


def some(names: Collection[object], most: int = 5) -> str:
    """Lists the first few of ``names``, and counts the rest."""
    shown = ", ".join(map(quoted, islice(names, most)))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a mistyped ``name``, with the closest of the ``known`` ones or else all of them."""
    choices = sorted(known)
    close = get_close_matches(str(name)[:_LONGEST_QUOTE], choices, n=1)
    listed = ", ".join(choice[:_LONGEST_QUOTE] for choice in choices[:_MOST_CHOICES]) + ", …" * (
        len(choices) > _MOST_CHOICES
    )
    remedy = f"did you mean {close[0]!r}?" if close else f"choose from {listed}" if choices else "there is none"
    return InputError(f"unknown {kind} {quoted(name)}; {remedy}")


def look_up(registry: Mapping[str, T], kind: str, name: str) -> T:
    """The entry ``name`` of a registry of some ``kind``, such as the matchers. Refuses a name that it lacks."""
    if name not in registry:
        raise unknown(kind, name, registry)
    return registry[name]


def require_kind(name: str, value: object, kind: type, optional: bool = False) -> None:
    """Refuses an argument, such as a bare array or a path, that is not of this package's ``kind``."""
    if not isinstance(value, kind) and not (optional and value is None):
        wanted = kind.__name__
        raise InputError(
            f"{name} must be {wanted}, not {type(value).__name__}; use {wanted}(...) or {wanted}.load(path)"
        )


def first_line(error: BaseException) -> str:
    """A library's own account of ``error``, cut to fit in a one-line message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]
