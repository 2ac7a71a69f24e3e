"""Groups and times for every kind of input."""

import numpy as np
import pandas as pd
import pytest

from ant_nas import InputError
from ant_nas.api.options import SearchOptions
from ant_nas.data.splits import Splitter
from tests.support.data import blobs_frame, stripes, write_class_folders

pytestmark = pytest.mark.usefixtures("here")


def names_by_split(problem):
    splits = (problem.data.train, problem.data.validation, problem.test)
    return [{rows.names.groups[group] for group in rows.groups} for rows in splits]


def photos(here):
    """Forty files, of which `p7_0017.png` is person 7's."""
    for path in list(write_class_folders(here / "photos", n=40).glob("*/*.png")):
        path.rename(path.with_stem(f"p{int(path.stem) % 10}_{path.stem}"))
    return sorted(here.glob("photos/*/*.png"))


def options_for(form, here):
    people = np.char.add("p", (np.arange(40) % 10).astype(str))
    x, y = stripes(40)
    if form == "column":
        return {"data": blobs_frame(40).assign(who=people), "target": "kind", "group": "WHO"}
    if form == "array":
        return {"data": (x, y), "groups": people}
    if form == "npz":
        np.savez("data.npz", x=x, y=y, who=people, other=np.zeros(3), odd=np.array([{}] * 40))
        return {"data": "data.npz", "group": "who"}
    files = photos(here)
    if form == "pattern":
        return {"data": "photos", "group": "^([^_]+)_"}
    table = [{"file": path, "label": path.parent.name, "who": path.name[:2]} for path in files]
    pd.DataFrame(table).to_csv("list.csv", index=False)
    group = "who" if form == "table of files" else "^(p.)_"
    return {"data": "list.csv", "study": "images", "target": "label", "group": group}


@pytest.mark.parametrize("form", ["column", "array", "npz", "pattern", "table of files", "listed pattern"])
def test_every_form_of_groups_keeps_people_in_one_split(form, here):
    problem = SearchOptions(**options_for(form, here)).problem()
    train, validation, test = names_by_split(problem)
    assert sorted([*train, *validation, *test]) == [f"p{n}" for n in range(10)]
    assert (len(problem.test), problem.data.preprocessing.split.method) == (8, "group")


@pytest.mark.parametrize(
    ("form", "change", "message"),
    [
        ("pattern", {"group": "person"}, "in parentheses"),
        ("pattern", {"group": "(p"}, "not a regular expression"),
        ("pattern", {"group": "^(p1)_"}, "finds no group in 'across/p0_0000.png'"),
        ("table of files", {"group": "whom"}, "Did you mean 'who'"),
        ("array", {"groups": [1, 2]}, "one for each of the 40 rows"),
        ("array", {"group": "who"}, "not both"),
        ("array", {"groups": None, "group": "who"}, "groups= takes"),
        ("column", {"group": np.arange(40)}, "For an array, give groups"),
    ],
)
def test_bad_groups_are_refused_with_the_cause(form, change, message, here):
    with pytest.raises(InputError, match=message):
        SearchOptions(**options_for(form, here) | change).problem()


def test_each_part_of_an_archive_has_its_own_groups_and_shared_ones_get_a_warning():
    (x, y), people = stripes(40), np.arange(40) % 10
    np.savez("data.npz", x_train=x, y_train=y, who_train=people, x_test=x, y_test=y, test_who=people + 100)
    problem = SearchOptions(data="data.npz", group="who").problem()
    assert names_by_split(problem)[2] == {str(n) for n in range(100, 110)}
    assert problem.data.preprocessing.split.warnings == ()

    np.savez("same.npz", x=x, y=y, who=people)
    split = (
        SearchOptions(data="same.npz", test_data="same.npz", group="who").problem().data.preprocessing.split
    )
    assert split.given == ("test",)
    assert "shares 8 groups with the training rows" in split.warnings[0]


@pytest.mark.parametrize("overlap", [False, True])
def test_with_a_time_too_the_latest_whole_groups_are_held_out(overlap):
    rows = np.arange(300)
    frame = blobs_frame().assign(who=rows % 20 if overlap else 19 - rows // 15, day=rows)
    problem = SearchOptions(data=frame, target="kind", group="who", set={"split.time": "day"}).problem()
    train, validation, test = names_by_split(problem)
    assert len(train) + len(validation) + len(test) == 20
    assert test == set(map(str, range(16, 20) if overlap else range(4)))
    split = problem.data.preprocessing.split
    assert (split.method, split.left_out) == ("group and time", {"who": "the group", "day": "the time"})
    assert ["not for later days" in each for each in split.warnings] == [True] * overlap


def test_the_time_stays_a_feature_if_it_is_kept():
    frame = blobs_frame().assign(day=pd.date_range("2024-01-01", periods=300), id=range(300), junk=0.5)
    settings = {"split.time": "day", "data.keep": ["day"], "data.ignore": ["junk"]}
    problem = SearchOptions(data=frame, target="kind", set=settings).problem()
    assert "day" in problem.data.preprocessing.inputs.column_slices()
    assert problem.data.preprocessing.split.left_out == {"id": "an ID", "junk": "ignored"}
    assert problem.test.times.min() > problem.data.validation.times.max()


@pytest.mark.parametrize("keys", [["classes"], ["groups"], ["times"], ["groups", "times"]])
def test_no_fold_learns_from_what_it_is_scored_on(keys):
    rows = np.arange(200)
    arrays = {"classes": rows < 8, "groups": rows // 10, "times": rows // 3}
    folds = Splitter(0, **{key: arrays[key] for key in keys}).cross_validation(200, 4)
    scored = np.concatenate([fold for _, fold in folds])
    assert len(folds) == 4
    assert len(set(scored)) == len(scored) >= (150 if "times" in keys else 200)
    for learned, fold in folds:
        assert set(learned).isdisjoint(fold)
        assert "classes" not in keys or arrays["classes"][fold].sum() == 2
        assert "groups" not in keys or set(arrays["groups"][learned]).isdisjoint(arrays["groups"][fold])
        assert "times" not in keys or learned.max() < fold.min()
