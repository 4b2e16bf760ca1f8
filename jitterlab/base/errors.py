"""The errors that users see, and the words that help them mend their input."""

import difflib
from collections.abc import Iterable
from numbers import Real


class JitterlabError(Exception):
    """A run failed. The command line prints the message and exits with `exit_status`."""

    exit_status = 1


class InputError(JitterlabError, ValueError):
    """Bad input, or a missing tool or privilege. The message gives the place, the value and the fix."""

    exit_status = 2

    def __str__(self) -> str:
        return self._message() + (f" (In {self.place})" if hasattr(self, "place") else "")  # a plug-in's line

    def _message(self) -> str:
        return super().__str__()


class PlugInError(JitterlabError):
    """A user's own part, policy or program raised, or never let time pass. The message names it and its line."""


def shown(value: object, limit: int = 80) -> str:
    """Quote a user's value for a message, shortened so that a huge one cannot bury the fix."""
    text = str(value) if type(value).__module__ == "numpy" and isinstance(value, Real) else repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def suggest(word: object, known: Iterable[object], noun: str = "names") -> str:
    """Return a sentence that offers the nearest known word, or else lists the known ones."""
    names = [str(name) for name in known]
    by_folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    if not by_folded:
        return f"There are no {noun}."
    rest = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return f"Known {noun}: {', '.join(names[:30])}{rest}."
