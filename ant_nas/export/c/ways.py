"""The functions by which a program asks a C file for an answer, each with its contract."""

from dataclasses import dataclass

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.c.inputs import c_input
from ant_nas.export.contract import Entry, input_entries, output_entries


@dataclass(frozen=True)
class Way:
    is_exact: bool
    type: str
    """This is the C type of an input."""
    inputs: list[Entry]
    outputs: list[Entry]

    @property
    def suffix(self) -> str:
        """This ends the names of the way's functions and arrays."""
        return "_exact" if self.is_exact else ""


def ways_in(preprocessing: Preprocessing) -> list[Way]:
    """Return the usual way, and the exact one if the usual one would round what the model tells apart."""
    encoding, targets = preprocessing.inputs, preprocessing.targets
    taken = c_input(encoding)
    usual = Way(False, taken.type, taken.entries, output_entries(targets, exact=False))
    exact = Way(True, "float", input_entries(encoding, exact=True), output_entries(targets, exact=True))
    has_origins = any(entry.origin for entry in [*exact.inputs, *exact.outputs])
    return [usual, exact] if has_origins or taken.is_rounded else [usual]
