"""Search spaces and parameters in NNI's terms, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from ant_nas.common.errors import InputError, suggest
from ant_nas.config.dimensions import Dimension
from ant_nas.config.space import Space

_MAX_CHOICES = 1_000


def to_nni_space(space: Space) -> dict[str, Any]:
    """A choice of modules becomes a nested choice, with each module's options under its `_name`."""

    def convert(dimensions: Iterable[Dimension], prefix: str = "") -> dict[str, Any]:
        return {d.name.removeprefix(prefix): _domain(d) for d in dimensions if not d.distribution.single()}

    converted = {}
    for dimension in space.dimensions:
        if _is_nested(dimension):
            modules = [
                {"_name": module, **convert(options, f"{dimension.name}.{module}.")}
                for module, options in dimension.given.items()
            ]
            converted[dimension.name] = {"_type": "choice", "_value": modules}
        else:
            converted |= convert([dimension, *(d for options in dimension.given.values() for d in options)])
    return converted


def to_nni_parameters(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    parameters = dict(params)
    for name in (dimension.name for dimension in space.dimensions if _is_nested(dimension)):
        prefix = f"{name}.{params[name]}."
        options = {key.removeprefix(prefix): parameters.pop(key) for key in params if key.startswith(prefix)}
        parameters[name] = {"_name": params[name], **options}
    return parameters


def from_nni_parameters(space: Space, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """What NNI leaves out comes from the study's own configuration."""
    start = space.start()
    given: dict[str, Any] = {}
    for name, value in parameters.items():
        if isinstance(value, Mapping) and "_name" in value:
            given |= {f"{name}.{value['_name']}.{key}": v for key, v in value.items() if key != "_name"}
            value = value["_name"]
        given[name] = value

    def choose(dimension: Dimension) -> Any:
        value = given.get(dimension.name, dimension.nearest(start.get(dimension.name)))
        nearest = dimension.nearest(value)
        is_rounding = isinstance(value, int | float) and isinstance(nearest, int | float)
        if nearest != value and not (is_rounding and abs(nearest - value) <= 1e-6 * abs(value)):
            raise InputError(
                f"NNI chose {value!r} for {dimension.name}, which the study's search space does not allow. "
                "Change that space, and write NNI's again with: ant-nas nni-space"
            )
        return nearest

    params = space.draw(choose)
    if unknown := sorted(given.keys() - params.keys()):
        raise InputError(
            f"NNI chose {unknown[0]}, which is not in the study's search space. {suggest(unknown[0], params)}"
        )
    return params


def _is_nested(dimension: Dimension) -> bool:
    return len(dimension.given) > 1 and any(
        not option.distribution.single() for options in dimension.given.values() for option in options
    )


def _domain(dimension: Dimension) -> dict[str, Any]:
    d = dimension.distribution
    if isinstance(d, CategoricalDistribution):
        return {"_type": "choice", "_value": list(d.choices)}
    assert isinstance(d, IntDistribution | FloatDistribution)
    if d.step is None:
        return {"_type": "loguniform" if d.log else "uniform", "_value": [d.low, d.high]}
    if d.log:
        return {"_type": "qloguniform", "_value": [d.low, d.high, 1]}
    if isinstance(d, IntDistribution) and d.step == 1:
        return {"_type": "randint", "_value": [d.low, d.high + 1]}
    # quniform counts its steps from 0, and Optuna from `low`.
    n_values = round((d.high - d.low) / d.step) + 1
    if abs(d.low / d.step - round(d.low / d.step)) < 1e-9:
        return {"_type": "quniform", "_value": [d.low, d.high, d.step]}
    if n_values > _MAX_CHOICES:
        raise InputError(f"{dimension.name}: for NNI, a range of so many steps must start at a whole step.")
    return {"_type": "choice", "_value": [dimension.nearest(d.low + n * d.step) for n in range(n_values)]}
