"""What can go wrong in training without it being anybody's fault."""

from ant_nas.common.errors import InputError, SearchError
from ant_nas.model.part import is_out_of_memory


class Diverged(SearchError):
    def __init__(
        self, reason: str = "the loss became NaN or infinite; try a lower training.learning_rate"
    ) -> None:
        super().__init__(reason)


def describe_failure(error: BaseException) -> str:
    """One line for a trial's record."""
    first_line = (str(error).strip() or "no message").splitlines()[0][:300]
    if is_out_of_memory(error):
        return f"out of memory ({first_line})"
    return (
        first_line if isinstance(error, SearchError | InputError) else f"{type(error).__name__}: {first_line}"
    )
