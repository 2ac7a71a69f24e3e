"""A window or a hop as users give it: a number of samples, or a time with its unit."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from ant_nas.common.errors import InputError

_TIME = re.compile(r"(\d+\.?\d*|\.\d+) ?(ms|s)")
_SECONDS = {"s": 1.0, "ms": 1e-3}


def _checked(value: Any) -> int | str:
    text = str(value).strip()
    if text.isdecimal() and int(text):
        return int(text)
    if (time := _TIME.fullmatch(text)) and float(time[1]):
        return text
    raise ValueError(f"expected a number of samples, such as 128, or a time, such as 2.56s; got {value!r}.")


Length = Annotated[int | str, BeforeValidator(_checked)]


def in_samples(length: int | str, rate: float | None, flag: str) -> int:
    if isinstance(length, int):
        return length
    if rate is None:
        raise InputError(
            f"{flag} {length} is a time, and the data does not say how many samples a second it has. "
            f"Give --rate, or give {flag} as a number of samples."
        )
    time = _TIME.fullmatch(length)
    assert time, "it has been validated"
    return max(1, round(float(time[1]) * _SECONDS[time[2]] * rate))
