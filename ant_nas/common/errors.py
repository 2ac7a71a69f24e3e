"""The errors that users are meant to read, and helpers for wording them."""

import difflib
import re
from collections.abc import Iterable


class InputError(ValueError):
    """A file, option or value cannot be used. The message names it and the remedy.

    Example:
        >>> try:
        ...     ant_nas.load("nowhere")
        ... except ant_nas.InputError as error:
        ...     print(error)
        nowhere does not exist. Give a model's folder, such as runs/NAME/best.
    """


class SearchError(RuntimeError):
    """The input was accepted, but the work could not be finished.

    Example:
        >>> try:
        ...     ant_nas.grow(data=wine, target="target", set={"training.learning_rate": 1e30})
        ... except ant_nas.SearchError as error:
        ...     print(error)
        the loss became NaN or infinite; try a lower training.learning_rate
    """


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Join the first few items for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def suggest(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the near miss or, without one, the choices."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    if close := difflib.get_close_matches(str(word).casefold(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from: {listing(names.values(), 20)}." if names else "There is nothing to choose from."


def count(n: int, noun: str, plural: str | None = None) -> str:
    """'1 row', '1,200 rows'."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def hide_passwords(text: str) -> str:
    """Mask the password of each URL in `text`, whether it follows the user's name or is in the query."""
    text = re.sub(r"(://[^:/\n]*):(?!\*\*\*@).*@", r"\1:***@", text)
    return re.sub(r"(?i)\b(\w*(?:password|passwd|pwd))=(?!\*\*\*)[^&\n]*", r"\1=***", text)
