"""From a user's options to a study and its data."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.common.errors import InputError
from ant_nas.config.images import backbone_sizing
from ant_nas.config.pace import paced
from ant_nas.config.study import StudyConfig, load_study
from ant_nas.data.dataset import Dataset
from ant_nas.data.encoding import Encoding
from ant_nas.data.examples import Source
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.images.pixels import Sizing
from ant_nas.data.kinds import kind_named
from ant_nas.data.preparation import prepare
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.readers import ReadOptions, read
from ant_nas.data.readers.standard import read_standard
from ant_nas.data.rows import Rows
from ant_nas.data.settings import DataSettings, SplitSettings
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.signals.recordings import SIGNALS
from ant_nas.growth.layouts.feasibility import check_feasible
from ant_nas.growth.origin import load_origin, load_saved
from ant_nas.growth.settings import BUILT_IN_TEACHER, NO_TEACHER, TreeSettings
from ant_nas.teaching.teach import Teaching, retaught
from ant_nas.teaching.teachers import Teacher
from ant_nas.training.refining.refit import n_refit_steps

StudyName = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Problem:
    """A resolved study with its data. Workers get `data` alone, so that only the supervisor can test."""

    study: StudyConfig
    data: Dataset
    test: Rows | None
    default_name: str
    """The run's name, unless the user gives one."""
    is_test_drawn: bool = True
    """Whether the test rows were held out of the data, and are no part or file of their own."""
    teacher: Teacher | None = None
    teachers_selection: Rows | None = None
    """These are the rows of `data.selection`, with the cells that a teacher may need."""

    @property
    def drawn_test(self) -> Rows | None:
        return self.test if self.is_test_drawn else None

    def taught(self, teaching: Teaching | None) -> "Problem":
        """Return the problem that trees are fitted to, now that it is known whether there is a teacher."""
        data = self.data.without_cells()
        if teaching:
            data = replace(data, synthetic=teaching.synthetic)
            return replace(self, data=data, teacher=teaching.teacher, teachers_selection=self.data.selection)
        is_resolved = self.study.settings.teacher == NO_TEACHER
        return replace(
            self, data=data, study=self.study if is_resolved else self.study.under(has_teacher=False)
        )

    def has_refit(self, settings: TreeSettings) -> bool:
        """Tell whether the chosen trees are to learn any held-out rows."""
        return bool(self.study.settings.refit or n_refit_steps(self.data, settings))

    def data_for_refit(self, settings: TreeSettings, budget: Budget) -> Dataset:
        """Refit the teacher, and return all that the trees are to learn. Nothing may be scored on it."""
        data = self.data
        if self.study.settings.refit and self.test:
            data = replace(data, train=data.train.joined(self.test))
        return retaught(data, self.teacher, settings, self.study.settings.seed, budget)


def study_before_data(name: StudyName, overrides: dict[str, Any], *, on_gpu: bool = False) -> StudyConfig:
    """Resolve a study for a sampler that draws before any data is read. The data is taken for classes."""
    return load_study(os.fspath(name or ""), overrides, on_gpu=on_gpu, traits={"classes"})


def load_problem(
    name: StudyName,
    overrides: dict[str, Any],
    data: Any,
    val_data: Any = None,
    test_data: Any = None,
    *,
    hold_out_test: bool = True,
    on_gpu: bool = False,
    begun_with: Preprocessing | None = None,
    budget: Budget | None = None,
) -> Problem:
    """Load a study and its data, and refuse at once what could only fail later.

    Without `hold_out_test`, a user's own data gives up test rows only if the user has set `split.test`.
    Given the `budget` that has begun, images and networks are sized to the study's time on this machine.
    """
    name, source = _choose_study(name, overrides, data, begun_with)
    study = load_study(os.fspath(name), overrides, on_gpu=on_gpu)
    if study.settings.data.task != "regression":  # until the data is read, take it for classes
        study = study.under(traits={"classes"})
    budget = budget.limited_to(study.settings.time) if budget and not on_gpu else UNLIMITED
    settings = study.settings.data
    saved = load_saved(study.settings.grow_from)[1] if study.settings.grow_from else None
    if settings.describes_signals and settings.kind != SIGNALS:
        raise InputError(
            f"--window, --hop, --rate and data.background are for signals, and the study {study.name!r} "
            "is not. Leave --study out, or set data.kind=signals."
        )
    source = source or _read(
        data, settings, study.settings.split, saved or begun_with, backbone_sizing(study, budget)
    )
    _check_kind(source, study, saved)

    has_users_teacher = study.settings.teacher not in (NO_TEACHER, BUILT_IN_TEACHER)
    own_data = settings.path if data is None else data
    split = study.settings.split
    if not hold_out_test and own_data is not None and "split.test" not in study.given_keys:
        split = split.model_copy(update={"test": 0})
    test_data = settings.test_path if test_data is None else test_data
    dataset, test = prepare(
        source,
        settings,
        split,
        val_data=settings.val_path if val_data is None else val_data,
        test_data=test_data,
        saved=saved,
        begun_with=begun_with,
        keep_tables=has_users_teacher,
    )
    study = study.under(traits=dataset.preprocessing.inputs.traits(dataset.train))
    check_feasible(study.plan(dataset).layout, load_origin(study.settings, dataset.preprocessing))
    study = paced(study, dataset, budget)
    default_name = study.name
    if study.name == _kind_of(source).study and isinstance(own_data, str | os.PathLike):
        default_name = Path(os.path.abspath(own_data)).stem  # noqa: PTH100
    is_test_given = test_data is not None or (source.train is not None and source.test is not None)
    return Problem(study, dataset, test, default_name, is_test_drawn=not is_test_given)


def _choose_study(
    name: StudyName, overrides: dict[str, Any], data: Any, begun_with: Preprocessing | None
) -> tuple[str | os.PathLike[str], Source | None]:
    """Name the study that the options or else the data imply. Return the data too, if it had to be read."""
    source = None
    if name is None and isinstance(saved_at := overrides.get("grow_from"), str):
        name = load_saved(saved_at)[1].inputs.study
    if name is None and overrides.get("backbone"):
        name = ImageEncoding.study
    given = DataSettings.parse(overrides.get("data") or {}, "data")
    if name is None and given.describes_signals:
        name = SignalEncoding.study
    if name is None:
        source = _read(data, given, SplitSettings.parse(overrides.get("split") or {}, "split"), begun_with)
        name = _kind_of(source).study
    return name, source


def _kind_of(source: Source) -> type[Encoding]:
    return kind_named(source.part("train").inputs.kind)


def _check_kind(source: Source, study: StudyConfig, saved: Preprocessing | None) -> None:
    kind = _kind_of(source)
    origin = source.part("train").origin
    if saved and not isinstance(saved.inputs, kind):
        raise InputError(f"grow_from: the model is for another kind of data than {origin}.")
    if study.settings.backbone and kind is not ImageEncoding:
        raise InputError(f"--backbone is for images, and {origin} is {kind.noun}.")
    if (wanted := study.settings.data.kind) and kind_named(wanted) is not kind:
        raise InputError(
            f"The study {study.name!r} is for {kind_named(wanted).noun}, which "
            f"{origin} is not. Leave --study out, and the data will choose one."
        )


def _read(
    data: Any,
    settings: DataSettings,
    split: SplitSettings,
    saved: Preprocessing | None = None,
    sizing: Sizing | None = None,
) -> Source:
    options = saved.read_options(settings) if saved else ReadOptions.for_training(settings)
    options = replace(options, split=split)
    if sizing and not saved:
        options = replace(options, sizing=sizing, kind=None)
    data = settings.path if data is None else data
    if data is not None:
        source = read(data, options)
        if options.kind is None:
            return source
        return source.map(partial(kind_named(options.kind).arranged, settings=settings))
    if settings.standard:
        return read_standard(settings.standard, options)
    raise InputError(
        "Give --data PATH, or a --study that has data of its own, such as digits. See: ant-nas list"
    )
