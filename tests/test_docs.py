"""The docs' snippets run, their links lead somewhere, and they name all that is public."""

import re
from importlib.util import find_spec

import pytest
import yaml
from pydantic import BaseModel

import ant_nas
import ant_nas.nni
from ant_nas.cli.parser import build_parser
from ant_nas.config.nesting import flatten, merge
from ant_nas.config.overrides import collect_overrides
from ant_nas.config.recipes import RECIPES
from ant_nas.config.settings import StudySettings
from ant_nas.config.study import load_study
from ant_nas.data.kinds import KINDS
from ant_nas.model.modules import registry
from tests.support.docs import PAGES, commands, snippets
from tests.support.services import need


@pytest.mark.usefixtures("brief_defaults", "no_report")
@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page, "python")])
def test_the_snippets_of_a_page_run_in_order(page, here, monkeypatch):
    if page == "nni.md":
        need(find_spec("nni"), "NNI")
    monkeypatch.setenv("HOME", str(here))
    for role in ("router", "transformer", "solver"):
        registry.names(role)
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    exec(compile("\n".join(snippets(page, "python")), page, "exec"), {"__name__": "snippet"})
    stored = list(here.rglob("model.json")) + list(here.glob("*.onnx"))
    assert stored, "each page's snippets end with a model"


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_a_command_has_flags_and_keys_that_exist(words):
    given = build_parser().parse_args(words)
    assert given.command == words[0]
    if given.command == "search" and not given.plugin:
        load_study(given.study or "images", collect_overrides(given.set, {}))  # refuses an unknown key


def test_the_example_study_is_valid(here):
    (here / "churn.yaml").write_text(snippets("studies.md", "yaml")[0])
    names = [dimension.name for dimension in load_study("churn.yaml", {}).space.every_dimension()]
    assert names == ["router", "router.mlp.width", "training.learning_rate"]


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_index_leads_to_every_page():
    linked = set(re.findall(r"\]\((\w+\.md)", PAGES["docs/README.md"].read_text()))
    assert linked == set(PAGES) - {"README.md", "docs/README.md"}


def keys_of(settings):
    for name, field in settings.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{key}" for key in field.annotation.model_fields if name != "experimental")
        else:
            yield name


def table_rows(page, heading):
    """The names in the first cell of each row under a heading, with the row's other cells."""
    section = PAGES[page].read_text().split(f"{heading}\n")[1].split("\n## ")[0]
    for line in re.findall(r"^\| `.*", section, re.MULTILINE):
        first, *cells = (cell.strip() for cell in line.split("|")[1:-1])
        yield re.findall(r"`([\w.]+)", first), cells


def test_the_tables_of_keys_have_exactly_the_keys_of_a_study():
    documented = {name for names, _ in table_rows("studies.md", "## Keys") for name in names}
    sections = {
        "on_gpu",
        "short_time",
        "taught",
        "capped",
        "with_exits",
        *(name for kind in KINDS.values() for name in kind.sections),
    }
    others = {"format", *sections, "recipes.fast", "recipes.paper", "experimental."}
    assert documented - others == set(keys_of(StudySettings)) - {"recipes"}


@pytest.mark.parametrize(("recipe", "column"), [("fast", 1), ("paper", 2)])
def test_the_table_of_recipes_has_their_values(recipe, column):
    given = {"recipe": recipe, "modules": {"router": "linear", "transformer": None, "solver": "linear"}}
    values = flatten(StudySettings.parse(merge(RECIPES[recipe], given), recipe).model_dump())
    rows = [(names, cells[column]) for names, cells in table_rows("studies.md", "## Keys") if len(cells) == 3]
    assert len(rows) > 10
    for names, cell in rows:
        assert [values[name] for name in names] == yaml.safe_load(f"[{cell.replace('`', '')}]"), names


@pytest.mark.parametrize(
    ("heading", "public"),
    [("# Python", ant_nas.__all__), ("## Model", [name for name in dir(ant_nas.Model) if name[0] != "_"])],
)
def test_the_tables_of_the_python_page_have_exactly_what_is_public(heading, public):
    assert {name for names, _ in table_rows("python.md", heading) for name in names} == set(public)
