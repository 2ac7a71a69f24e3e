"""What can go wrong in training without it being anybody's fault."""

import torch

from ant_nas.common.errors import InputError, SearchError
from ant_nas.model.modules.part import is_out_of_memory


class Diverged(SearchError):
    def __init__(
        self, reason: str = "the loss became NaN or infinite; try a lower training.learning_rate"
    ) -> None:
        super().__init__(reason)


class DeviceLost(SearchError):
    """After some errors, such as a failed assertion in a kernel, a GPU refuses all work of that process."""


def check_device(device: torch.device) -> None:
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise DeviceLost(
                f"{device} no longer works in this process ({describe_failure(error)}). Resume the search."
            ) from error


def describe_failure(error: BaseException) -> str:
    """One line for a trial's record."""
    first_line = (str(error).strip() or "no message").splitlines()[0][:300]
    if is_out_of_memory(error):
        return f"out of memory ({first_line})"
    return (
        first_line if isinstance(error, SearchError | InputError) else f"{type(error).__name__}: {first_line}"
    )
