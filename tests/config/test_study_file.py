import optuna
import pytest

from ant_nas.api.options import SearchOptions
from ant_nas.common.durations import parse_duration
from ant_nas.common.errors import InputError
from ant_nas.config import yaml_files
from ant_nas.config.overrides import collect_overrides
from ant_nas.config.study import load_study
from ant_nas.growth.layouts.feasibility import check_feasible
from ant_nas.growth.plan import choose_layout
from ant_nas.model.likelihoods import Categorical
from ant_nas.predictor.signature import Signature
from ant_nas.search.policy.tuner import suggest_value
from tests.support.data import folded

SEARCHES = [name for name, path in yaml_files.bundled("studies").items() if path.parent.name == "studies"]
SEARCHES.remove("pretrained")  # which would download its backbone
SEARCHES.remove("readable")  # whose modules are not searched


def study_with(name, *assignments):
    return load_study(str(name), collect_overrides(assignments, {}))


def samples(space, n=15):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return [space.draw(lambda d, trial=study.ask(): suggest_value(trial, d)) for _ in range(n)]  # noqa: B008


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", SEARCHES)
def test_bundled_studies_start_from_their_own_modules_and_all_their_space_builds(name, recipe):
    study = study_with(name, f"recipe={recipe}")
    start = study.space.starting_settings()
    assert start.training == study.settings.training
    assert start.modules.transformer.completed("transformer") == study.settings.modules.transformer.completed(
        "transformer"
    )
    searched = {name.partition(".")[0] for name in study.space.start()}
    assert "transformer" in searched
    chosen = {"root", "solver"} if study.settings.data.kind == "signals" else {"router", "solver"}
    assert (chosen < searched) == (study.settings.teacher == "none"), "a pack is linear"
    assert ("training.learning_rate" in study.space.start()) == (recipe == "fast")
    for params in samples(study.space, 6):
        shape = {"images": (3, 9, 8), "signals": (3, 1, 40)}.get(study.settings.data.kind, (5,))
        check_feasible(choose_layout(study.space.configure(params), Signature(shape, Categorical(3))))


def test_options_exist_only_under_their_module():
    space = study_with("images").space
    drawn = samples(space)
    assert {params["router"] for params in drawn} == {"gap", "conv"}
    for params in drawn:
        assert space.configure(params).modules.router.options.get("width") == params.get("router.conv.width")
        assert space.distributions(params).keys() == params.keys()


def test_what_the_user_sets_is_held_fixed():
    space = study_with(
        "mnist", "training.learning_rate=1e-4", "modules.transformer.width=99", "modules.router=mlp"
    ).space
    for settings in map(space.configure, samples(space)):
        modules = settings.modules
        assert (
            settings.training.learning_rate,
            modules.transformer.options["width"],
            modules.router.name,
        ) == (1e-4, 99, "mlp")
    assert "transformer.conv.activation" in space.start()


def test_a_users_files(tmp_path):
    (tmp_path / "space.yaml").write_text(
        "format: 1\nmodules:\n  solver:\n    mlp: {width: {low: 4, high: 16}}\n"
    )
    (tmp_path / "base.yml").write_text(
        "format: 1\nextends: tabular\nspace: space.yaml\ndata: {path: d.csv, target: y}\n"
    )
    (tmp_path / "mine.yaml").write_text("format: 1\r\nextends: base.yml\r\ntrials: 3\r\n", "utf-8-sig")
    study = study_with(tmp_path / "mine.yaml")
    assert (study.name, study.settings.data.path, study.settings.time) == (
        "mine",
        str(tmp_path / "d.csv"),
        None,
    )
    assert study.space.start() == {"solver.mlp.width": 16}


@pytest.mark.parametrize(
    ("assignments", "limits"),
    [([], (60, None)), (["trials=4"], (None, 4)), (["trials=4", "time=2m"], (120, 4))],
)
def test_trials_lift_the_studys_time_limit(assignments, limits):
    settings = study_with("digits", *assignments).settings
    assert (settings.time, settings.trials) == limits


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("growth: {max_dept: 3}", r"growth\.max_dept: unknown key. Did you mean 'max_depth'"),
        ("trails: 3", "trails: unknown key. Did you mean 'trials'"),
        ("growth: {actions: [depen]}", r"growth\.actions: 'depen' is not allowed. Did you mean 'deepen'"),
        ("growth: 3", "growth: expected keys and values"),
        ("recipe: papr", "Did you mean 'paper'"),
        ("time: soon", "time: 'soon' is not a length of time"),
        ("training: {learning_rate: -1}", r"training\.learning_rate: should be greater than 0"),
        ("training: {learning_rate: .nan}", r"training\.learning_rate: should be a finite number"),
        ("modules: {router: covn}", "router: there is no router named 'covn'. Did you mean 'conv'"),
        ("space: digit", "no search space named 'digit'. Did you mean 'digits'"),
        ("space: {module: {}}", "Did you mean 'modules'"),
        ("space: {training: {learning_rat: [1, 2]}}", r"training\.learning_rat: unknown key. Did you mean"),
        ("space: {training: {learning_rate: {low: 0.1, hihg: 1}}}", "hihg: unknown key. Did you mean 'high'"),
        ("space: {training: {learning_rate: {low: 2, high: 1}}}", r"training\.learning_rate: .*low <= high"),
        ("space: {training: {label_smoothing: {low: 0, high: 2}}}", "label_smoothing: should be less than 1"),
        ("space: {modules: {router: {mlp: {widht: [2, 4]}}}}", "no option 'widht'. Did you mean 'width'"),
        ("space: {growth: {epochs: [1, 2]}}", r"growth\.epochs: this key cannot be searched"),
        ("seed: 1\nseed: 2", "line 3: the key 'seed' appears twice"),
        ("growth: [", "line 2"),
        ("format: 2", "format: 2 is not one that this ant-nas reads"),
        ("plugins: [nowhere.py]", "nowhere.py cannot be imported"),
    ],
)
def test_errors_name_the_key_and_the_near_miss(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(f"extends: digits\n{text}")
    with pytest.raises(InputError, match=message):
        study_with(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("1.5h", 5400), ("1h 30min", 5400), (45, 45)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_gpu_gets_larger_batches_and_a_larger_space_but_the_user_has_the_last_word():
    on_cpu, on_gpu = (load_study("cifar10", {}, on_gpu=on_gpu) for on_gpu in (False, True))
    assert (on_cpu.settings.training.batch_size, on_gpu.settings.training.batch_size) == (128, 512)
    widths = [[params["transformer.conv.width"] for params in samples(s.space)] for s in (on_cpu, on_gpu)]
    assert max(widths[0]) <= min(widths[1]) <= on_gpu.space.start()["transformer.conv.width"] == 96
    assert (
        on_cpu.written.given == on_gpu.written.given
    )  # so a run resumes on other hardware, with its own settings
    assert (
        load_study("cifar10", {"training": {"batch_size": 9}}, on_gpu=True).settings.training.batch_size == 9
    )
    with pytest.raises(InputError, match="on_gpu: expected keys among modules"):
        load_study("cifar10", {"on_gpu": {"batch_size": 9}})


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (..., "Give a bundled space's name, a .yaml file, or the space itself, such as"),
        (["tabular"], "Give a bundled space's name"),
        ({"training.learning_rate": [0.1]}, r"as in {'training': {'learning_rate': \[...\]}}"),
        ({"router": ["gap"]}, r"as in {'modules': {'router': \[...\]}}"),
        ({"modules": {"router": {"name": "mlp"}}}, "each with its options under its name"),
    ],
)
def test_a_space_that_is_set_wrongly_gets_the_right_form(space, message):
    with pytest.raises(InputError, match=message):
        study_with("digits", {"space": space})


def test_a_space_may_be_a_path_and_its_choices_a_tuple(tmp_path):
    (tmp_path / "space.yaml").write_text("training: {batch_size: [8, 16]}")
    for space in (tmp_path / "space.yaml", {"training": {"batch_size": (8, 16)}}):
        assert study_with("digits", {"space": space}).space.start() == {"training.batch_size": 8}


@pytest.mark.parametrize(
    ("text", "n_test"),
    [("extends: tabular", 0), ("extends: sarcos", 0), ("extends: tabular\nsplit: {test: 0.1}", 80)],
)
def test_outside_a_search_a_users_rows_are_held_out_for_a_test_only_on_request(tmp_path, text, n_test):
    (tmp_path / "mine.yaml").write_text(text)
    problem = SearchOptions(study=tmp_path / "mine.yaml", data=folded(800)).tree_problem()
    assert len(problem.data.train) + problem.data.n_held_out == 800 - n_test
