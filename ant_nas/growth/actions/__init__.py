"""The ways to change a leaf. A new one is a file here and an entry in `ACTIONS`."""

from ant_nas.growth.actions.action import Action
from ant_nas.growth.actions.deepen import Deepen
from ant_nas.growth.actions.exit import Exit
from ant_nas.growth.actions.keep import Keep
from ant_nas.growth.actions.split import Split

KEEP = Keep()
SPLIT = Split()
DEEPEN = Deepen()
EXIT = Exit()
ACTIONS: dict[str, Action] = {action.name: action for action in (KEEP, SPLIT, DEEPEN, EXIT)}
"""By name, in the order in which a leaf's candidates are trained."""
