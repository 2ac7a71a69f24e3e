import re

import numpy as np
import pandas as pd
import pytest
from torch import nn

import ant_nas
from ant_nas.export.size import Size
from ant_nas.model.lowered.lowering import UnknownLayer, lower
from ant_nas.model.modules import registry
from tests.support import zoo
from tests.support.compilers import (
    SANITIZERS,
    WARNINGS,
    call,
    literal,
    recent_clang,
    run_here,
    run_on_cortex_m4,
    section_bytes,
)
from tests.support.data import QUICK, blobs_frame, problem_of, stripes
from tests.support.trees import random_model

CONSTANTS = (".rodata", ".data", ".bss")


def rows_for(kind):
    data = zoo.inputs_for(kind)
    return data if kind == "images" else zoo.raw_columns(data).to_numpy().tolist()


def size_of(model):
    return Size.of(model.trees, model._preprocessing)


def test_the_zoo_has_every_built_in_module():
    parts = [part for case in zoo.CASES for tree in zoo.zoo_model(*case).trees for part in tree.root.parts]
    built_in = {
        (role, name)
        for role in ("router", "transformer", "solver")
        for name in registry.names(role)
        if not registry.provider(role, name)
    }
    absent = built_in - {(part.role, part.spec.name) for part in parts}
    tested_with_readable_trees = {("router", "question"), ("solver", "terms")}
    tested_with_signals = {
        each for each in built_in if registry.factory(*each).__module__ == "ant_nas.model.modules.signals"
    }
    absent -= tested_with_readable_trees | tested_with_signals
    assert absent == {("solver", "ant_nas.teacher"), ("transformer", "timm_stages")}


@pytest.mark.parametrize(
    ("names", "kind", "precision"),
    [(*case, precision) for case in zoo.CASES for precision in ("float32", "int8")]
    # Each of the trees for tables is in one of the ensembles too.
    + [(*case, "dynamic") for case in zoo.CASES if case[1] != "classes" or "+" in case[0]],
)
def test_c_agrees_with_torch_under_the_sanitizers_and_keeps_to_its_bytes(tmp_path, names, kind, precision):
    model = zoo.zoo_model(names, kind, precision)
    assert model.export(tmp_path / "model.c") == tmp_path / "model.h"
    classes, outputs = run_here(tmp_path, rows_for(kind), *SANITIZERS)
    zoo.assert_agrees(outputs, model, zoo.inputs_for(kind))
    assert (classes == (outputs.argmax(1) if model.labels else 0)).all()

    call(tmp_path, "g++", "-x", "c++", *WARNINGS, "-fsyntax-only", "model.c")
    call(tmp_path, "gcc", "-O2", *WARNINGS, "-c", "model.c")
    assert 0 <= size_of(model).constants - section_bytes(tmp_path, *CONSTANTS) < 1200 * len(model.trees)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_fast_math_changes_no_answer(tmp_path, compiler):
    compiler = recent_clang() if compiler == "clang" else compiler
    model = zoo.zoo_model("pack", "classes")
    model.export(tmp_path / "model.c")
    outputs = run_here(tmp_path, rows_for("classes"), "-O3", "-ffast-math", compiler=compiler)[1]
    zoo.assert_agrees(outputs, model, zoo.new_rows())


@pytest.mark.parametrize(("names", "kind"), [("pack", "classes"), ("exits", "images")])
def test_int8_runs_on_a_cortex_m4(tmp_path, names, kind):
    model = zoo.zoo_model(names, kind, "int8")
    model.export(tmp_path / "model.c")
    zoo.assert_agrees(run_on_cortex_m4(tmp_path, rows_for(kind))[1], model, zoo.inputs_for(kind))
    assert section_bytes(tmp_path, ".rodata") <= size_of(model).constants
    assert section_bytes(tmp_path, ".data", ".bss") == 0, "threads would share it"
    needed = set(call(tmp_path, "arm-none-eabi-nm", "-uj", "model.o").split())
    assert all(re.fullmatch(r"(mem|str)\w+|(sin|cos|fmod|erf|tanh)f", name) for name in needed), needed


@pytest.mark.parametrize("white", [1, 16])
def test_pixels_of_another_range_than_bytes(tmp_path, white):
    images, y = stripes()
    pixels = (images / images.max() * white).astype(np.float32)
    model = random_model(problem_of((pixels, y)))
    model.export(tmp_path / "model.c")
    given = (pixels[:9] * (255 if white == 1 else 1)).astype(np.uint8)
    zoo.assert_agrees(run_here(tmp_path, given)[1], model, given / np.float32(255 if white == 1 else 1))


def test_users_text_stays_text_and_two_models_link_into_one_program(tmp_path):
    texts = ['"); exit(1); /*', "*/ back\\", "??/ %s {{ 7 * 7 }}", "naïve 蟻\n7", "\x01\x7f0"]
    names = [" ".join(text.split()) for text in texts]
    frame = pd.DataFrame({name: np.resize(texts[n:] + texts[:n], 60) for n, name in enumerate(names)})
    model = random_model(problem_of(frame.assign(y=np.repeat(texts, 12)), "y"))
    model.export(tmp_path / "odd one-2.c")
    zoo.zoo_model("trunk", "images", "int8").export(tmp_path / "other.c")
    lookups = "".join(f'printf("%g|", odd_one_2_category(0, {literal(text)}));' for text in texts)
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#include "odd one-2.h"\n#include "other.h"\nint main() {'
        'for (int n = 0; n < 5; n++) printf("%s|%s|", odd_one_2_columns[n], odd_one_2_labels[n]);'
        f'{lookups} printf("%s", other_labels[1]); }}'
    )
    call(tmp_path, "gcc", "-std=c99", *WARNINGS, "-c", "odd one-2.c", "other.c")
    call(tmp_path, "g++", "main.cpp", "odd one-2.o", "other.o", "-o", "main")
    printed = call(tmp_path, tmp_path / "main").split("|")
    assert (printed[0:10:2], printed[1:10:2], printed[-1]) == (names, model.labels, "1")
    assert sorted(printed[10:15]) == list("01234")


def test_categories_are_found_as_python_finds_them(tmp_path):
    frame = blobs_frame(120).assign(
        zip=np.resize([12, -3, 4000], 120), gene=np.resize(["Aa", "aa", "AA", "µg"], 120)
    )
    model = random_model(
        problem_of(frame, "kind", **{"data.categorical": ["zip"], "data.match_case": ["gene"]})
    )
    model.export(tmp_path / "model.c")
    cells = {
        "colour": [" RED\t", "Grün", "GRÜN", "gru\u0308n", "x" * 500, "", "null", "re d", "green"],
        "zip": ["12", "+12", "12.0", "12,00", "12.000", "12.0000", "-3.0", "+-3", "12."],
        "gene": ["Aa", "aa", "AA", "aA", " Aa ", "µg", "μg", "NA", "?"],
    }
    rows = pd.DataFrame({"a": 0.5, "b": 1.0, **cells})
    zoo.assert_agrees(run_here(tmp_path, rows.to_numpy().tolist(), *SANITIZERS)[1], model, rows)


def test_a_users_module_is_lowered_if_its_layers_are_known_and_else_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    ant_nas.register_transformer("plain")(lambda shape: nn.Sequential(nn.Linear(shape[0], 4), nn.Tanh()))
    ant_nas.register_transformer("soft")(lambda shape: nn.Sequential(nn.Linear(shape[0], 4), nn.Softplus()))
    frame = blobs_frame(60).drop(columns="colour")

    def grown(root, **options):
        return ant_nas.grow(data=frame, target="kind", set=QUICK | {"modules.root": root}, **options)

    model = grown("plain")
    model.export(tmp_path / "model.c")
    zoo.assert_agrees(run_here(tmp_path, frame[["a", "b"]].to_numpy())[1], model, frame)
    model = grown("soft")
    assert model.predict(frame.iloc[0]) == model.predict(frame)[0]
    for refused in (
        lambda: model.export(tmp_path / "soft.c"),
        lambda: grown("soft", precision="int8"),
        lambda: grown("soft", max_bytes="9KB"),
    ):
        with pytest.raises(ant_nas.InputError, match="transformer 'soft' has the layer Softplus"):
            refused()
    assert not list(tmp_path.glob("soft*"))


def test_what_c_cannot_do_is_refused_before_anything_is_written(tmp_path):
    model = zoo.zoo_model("stumps", "classes")
    (tmp_path / "mine.h").write_text("int mine;")
    for name, options, message in [
        ("mine.c", {}, r"mine\.h exists already"),
        ("math.c", {}, "would hide C's own header"),
        ("2.c", {}, "Begin it with a letter"),
        ('a".c', {}, "Begin it with a letter"),
        ("a.c", {"inference": "multi"}, "follows a single path"),
        ("a.c", {"precision": "int4"}, "no precision 'int4'"),
        ("a.c", {"input": "features"}, "cannot take features"),
        ("a.c", {"standard_ops": True}, "is for ONNX"),
    ]:
        with pytest.raises(ant_nas.InputError, match=message):
            model.export(tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int mine;"]
    (tmp_path / "a.c").write_text("int named_by_the_user;")
    assert model.export(tmp_path / "a.c") == model.export(tmp_path / "a.c"), "its own header is replaced"
    assert "a_predict" in (tmp_path / "a.c").read_text()


@pytest.mark.parametrize("name", ["features", "Arduino", "stddef"])
def test_a_name_that_can_hide_a_system_header_is_exported_with_a_warning(tmp_path, caplog, name):
    zoo.zoo_model("stumps", "classes").export(tmp_path / f"{name}.c")
    assert f"{name}.h hides the system's header" in caplog.text
    call(tmp_path, "gcc", "-std=c99", *WARNINGS, "-fsyntax-only", f"{name}.c")


def test_exporting_at_another_precision_leaves_the_model_as_it_is(tmp_path):
    model = zoo.zoo_model("pack", "classes")
    model.export(tmp_path / "model.c", precision="int8")
    assert model.trees[0].root.precision == "float32"
    zoo.assert_agrees(
        run_here(tmp_path, rows_for("classes"))[1],
        zoo.zoo_model("pack", "classes", "dynamic"),
        zoo.new_rows(),
    )


def test_the_smallest_model_compiles_without_warnings(tmp_path):
    settings = QUICK | {"modules.transformer.width": 1, "growth.fixed": True, "growth.max_leaves": 2}
    model = ant_nas.grow(data=blobs_frame(60)[["a", "b"]], target="b", precision="int8", set=settings)
    model.export(tmp_path / "model.c")
    assert run_here(tmp_path, [[1.5]], "-Os")[1][0] == pytest.approx(model.predict({"a": 1.5}), abs=1e-4)


def test_a_weight_that_a_hook_computes_is_not_lowered():
    with pytest.raises(UnknownLayer):
        lower(nn.utils.spectral_norm(nn.Linear(2, 2)), takes_maps=False)
