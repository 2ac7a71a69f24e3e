"""Lengths of time as people type and read them."""

import math
import re

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_TERM = r"(\d+\.?\d*|\.\d+)\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_duration(value: object) -> float:
    """Seconds from 90, "90s", "10m" or "1h30m"."""
    text = str(value).strip().lower()
    seconds = math.nan
    if re.fullmatch(f"(?:{_TERM})+", text):
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_TERM, text))
    elif re.fullmatch(r"\d+\.?\d*", text):
        seconds = float(text)
    if not seconds > 0:
        raise ValueError(f"{value!r} is not a length of time. Write it like 90s, 10m or 2h.")
    return seconds


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
