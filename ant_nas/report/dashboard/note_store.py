"""Notes in the form in which optuna-dashboard stores them.

Its own `save_note` reads all of a study's notes twice to write one, so that each trial of a search would be
slower than the last. It also takes every worker the time to import the whole dashboard.
"""

from optuna.storages import BaseStorage

_PIECE_LENGTH = 2045


def read_note(storage: BaseStorage, study_id: int, trial_id: int) -> str:
    attributes = storage.get_study_system_attrs(study_id)
    prefix = f"dashboard:{trial_id}:note_str:"
    n_pieces = sum(key.startswith(prefix) for key in attributes)
    return "".join(attributes[f"{prefix}{n}"] for n in range(n_pieces))


def save_note(storage: BaseStorage, study_id: int, trial_id: int, text: str) -> None:
    """An earlier note's pieces past the end of this one stay, so a note must not shrink."""
    for n, start in enumerate(range(0, len(text), _PIECE_LENGTH)):
        piece = text[start : start + _PIECE_LENGTH]
        storage.set_study_system_attr(study_id, f"dashboard:{trial_id}:note_str:{n}", piece)
    storage.set_study_system_attr(study_id, f"dashboard:{trial_id}:note_ver", 1)
