"""The outer study as a tuner that NNI's configuration names.

The manager gives a tuner 10 seconds to connect. So torch is imported, and the data read, only afterwards.
"""

from typing import TYPE_CHECKING, Any

from ant_nas.common.errors import InputError, suggest
from ant_nas.nni.imports import nni_module

if TYPE_CHECKING:
    from ant_nas.nni.hpo.hosting import HostingTuner

Tuner: Any = nni_module("nni.tuner").Tuner

_OPTIONS = (
    *("study", "data", "val_data", "test_data", "target", "task", "name", "out"),
    *("seed", "max_path_params", "max_path_macs", "max_bytes", "precision", "teacher", "set"),
    *("max_mean_macs", "max_ram", "max_terms", "backbone", "metric", "weight", "class_weight", "group"),
    *("window", "hop", "rate"),
)


class OptunaTuner(Tuner):
    """The outer study as an NNI tuner. It keeps an ordinary run, which both tools can show.

    Paths are relative to the experiment's `trialCodeDirectory`, and `maxTrialNumber` stands for `trials`.
    NNI writes a tuner's options into its logs, so a database other than SQLite comes from ANT_NAS_STORAGE.

    Args:
        optimize_mode: Only "minimize". NNI's web UI reads it.
        options: Those of `run_search` that say what to learn and where the run is. The trial command must
            get the same ones.

    Example:
        >>> tuner = {"className": "ant_nas.nni.OptunaTuner", "classArgs": {"study": "digits"}}
    """

    def __init__(self, *, optimize_mode: str = "minimize", **options: Any) -> None:
        super().__init__()
        if optimize_mode != "minimize":
            raise InputError("optimize_mode must be minimize: the trials report a loss, such as the NLL.")
        if unknown := sorted(options.keys() - _OPTIONS):
            raise InputError(f"OptunaTuner has no option {unknown[0]!r}. {suggest(unknown[0], _OPTIONS)}")
        self._options = options
        self._host: HostingTuner | None = None

    def update_search_space(self, search_space: Any) -> None:
        """NNI's first call. The study's own space counts; NNI's copy only lays out the web UI."""
        from ant_nas.nni.hpo.hosting import HostingTuner

        self._host = self._host or HostingTuner(self._options)

    def generate_parameters(self, parameter_id: int, **_: Any) -> dict[str, Any]:
        assert self._host, "NNI gives the search space first"
        return self._host.generate_parameters(parameter_id)

    def receive_trial_result(self, *_: Any, **__: Any) -> None:
        """A trial writes its own result into the database, so there is nothing to import on resume either."""

    def _on_exit(self) -> None:
        if self._host:
            self._host.close()
