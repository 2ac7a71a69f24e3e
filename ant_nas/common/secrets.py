"""Keeping passwords out of messages and files."""

import re


def hide_passwords(text: str) -> str:
    """Mask the password of each URL in `text`, whether it follows the user's name or is in the query."""
    text = re.sub(r"(://[^:/\n]*):(?!\*\*\*@).*@", r"\1:***@", text)
    return re.sub(r"(?i)\b(\w*(?:password|passwd|pwd))=(?!\*\*\*)[^&\n]*", r"\1=***", text)
