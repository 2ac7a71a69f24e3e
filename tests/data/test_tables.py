import gzip

import numpy as np
import pandas as pd
import pytest

from ant_nas.common.errors import InputError
from ant_nas.data.tables.dates import read_dates
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import infer_task
from tests.support.data import blobs_frame, problem_of


def people(n=60):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": random.uniform(500, 9000, n).round(2),
            "ratio": random.uniform(1, 9, n).round(3),
            "city": random.choice(["Köln", "São Paulo", "York"], n),
            "member": random.random(n) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
            "label": random.choice(["007", "None", "x"], n),
        }
    )
    frame.loc[::7, "income"] = np.nan
    return frame


def csv(frame=None, **options):
    return (people() if frame is None else frame).to_csv(index=False, lineterminator="\n", **options)


def changed(**columns):
    return csv(people().assign(**columns))


VARIANTS = {
    "tabs": lambda: csv(sep="\t"),
    "pipes": lambda: csv(sep="|"),
    "decimal commas": lambda: csv(sep=";", decimal=","),
    "quoted decimal commas": lambda: csv(decimal=","),
    "declared separator": lambda: "sep=;\n" + csv(sep=";"),
    "byte-order mark": lambda: csv().encode("utf-8-sig"),
    "utf-16": lambda: csv(sep="\t").encode("utf-16"),
    "utf-16 unmarked": lambda: csv().encode("utf-16-le"),
    "windows": lambda: csv().replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda: csv().replace("\n", "\r"),
    "title": lambda: "Members, by city\nExported:,2024-01-01,,,,\n\n" + csv(),
    "empty rows": lambda: csv().replace("x\n", "x\n\n,,,,,\n"),
    "empty columns": lambda: "".join(f",{line},,\n" for line in csv().splitlines()),
    "total": lambda: csv() + "Total,99,,,,5\nSource: the members' register\n",
    "repeated header": lambda: csv(people()[:30]) + csv(people()[30:]),
    "spaces": lambda: csv().replace(",", " , "),
    "all quoted": lambda: csv(quoting=1),
    "letter case": lambda: csv(people().assign(city=lambda f: f.city.str.upper()).rename(columns=str.title)),
    "yes and no": lambda: changed(member=lambda f: f.member.map({True: "Yes", False: "no"})),
    "missing words": lambda: csv(na_rep="N/A"),
    "money": lambda: changed(income=lambda f: f.income.map("${:,.2f}".format, na_action="ignore")),
    "day first": lambda: csv(date_format="%d/%m/%Y"),
    "month first": lambda: csv(date_format="%m/%d/%Y"),
    "month names": lambda: csv(date_format="%d %b %Y"),
}


def content(data):
    problem = problem_of(data, "label")
    return problem.data.fingerprint(), problem.test.fingerprint()


@pytest.fixture(scope="module")
def clean():
    return content(people())


@pytest.mark.parametrize("variant", ["clean", *VARIANTS])
def test_a_file_as_people_save_it_reads_like_the_frame(tmp_path, clean, variant):
    text = VARIANTS.get(variant, csv)()
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert content(tmp_path / "t.csv") == clean


def test_excel_parquet_and_gzip_read_like_the_frame(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["nothing here"] * 99}).to_excel(book, sheet_name="Notes")
        people().to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    people().to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(csv().encode()))
    assert [content(tmp_path / name) for name in ("t.xlsx", "t.parquet", "t.csv.gz")] == [clean] * 3


def column(*cells, **options):
    return Table("t.csv", pd.DataFrame({"c": cells}, dtype=object), **options)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "−2", "(3)", "4-"], [1234.5, -2, -3, -4]),
        (["12%", "€ 7", "1'000", "1e-3", "+.5"], [0.12, 7, 1000, 0.001, 0.5]),
        (["?", "", "#N/A", "inf", "3"], [np.nan] * 4 + [3]),
    ],
)
def test_numbers(cells, values):
    table = column(*cells)
    np.testing.assert_allclose(read_numbers(table, "c").checked(table, "c", "a number"), values)


def test_what_is_ambiguous_is_asked_about():
    with pytest.raises(InputError, match=r"'1,234' could be 1234 or 1\.234.*data\.decimal"):
        read_numbers(column("1,234", "17"), "c")
    with pytest.raises(InputError, match=r"'7\.730' could be 7\.73 or 7730"):
        read_numbers(column("7.730", "848"), "c")
    assert read_numbers(column("1,234", decimal="point"), "c").values == [1234]
    with pytest.raises(InputError, match=r"'01/02/1970' the day could be first or second.*data\.day_first"):
        read_dates(column("01/02/1970"), "c")
    assert read_dates(column("01/02/1970", day_first=True), "c").values == [31]


def test_times_are_read_in_utc():
    assert list(read_dates(column("1970-01-02T06:00:00Z", "1970-01-02 12:00+06:00"), "c").values) == [
        1.25,
        1.25,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,label\n", "has no rows"),
        ("1,2,3\n4,5,6\n", "Add a header row"),
        ("a,label\n1,x\n2,y,z\n3,x\n", "row 3: 3 cells, but the header has 2"),
        ('a,b,label\n1,"2,x\n3,4,y\n5,6,x\n', "row 2: a quotation mark is not closed"),
        ("a,lable\n" + "1,x\n" * 9, "no column 'label'.*Did you mean 'lable'"),
        ("a,label\n1,x\n2,y\n", "2 samples; at least 5"),
        ("a,label\n" + "1,x\n2,x\n" * 9, "only one class"),
        ("a,label\n" + "1,x\n1,y\n" * 9, "no column to learn from"),
        (
            "a,label\n" + "".join(f"{n % 7},{n}.5\n" for n in range(30)) + "3,oops\n",
            "row 32, column 'label': 'oops'",
        ),
        ("a,label\n" + "".join(f"{n % 7},name{n}\n" for n in range(99)), "99 distinct labels in 99 rows"),
        (",".join(f"c{n}" for n in range(10_001)) + "\n" + "1," * 10_000 + "1", "10,001 columns; the limit"),
        ("\x89PNG\0\0\0\1\2\3", "not a kind of file that ant-nas reads"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        problem_of(tmp_path / "t.csv", "label")


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (["a", "b"] * 9, "classification"),
        ([0, 1] * 9, "classification"),
        (["1.0", "2.0", "3.0"] * 9, "classification"),
        ([f"{n:03}" for n in range(40)] * 3, "classification"),
        ([0.5, 1.5] * 9, "regression"),
        (range(50), "regression"),
    ],
)
def test_the_task_is_inferred(cells, task):
    assert infer_task(column(*cells)) == task


def test_labels_stay_as_typed_and_only_empty_cells_are_missing(tmp_path, caplog):
    labels = ["007", "7", "None", "NA", "Cat", "cat", ""]
    (tmp_path / "t.csv").write_text("a,label\n" + "".join(f"{n % 11},{labels[n % 7]}\n" for n in range(70)))
    assert problem_of(tmp_path / "t.csv", "label").data.preprocessing.targets.labels == (
        "007",
        "7",
        "Cat",
        "NA",
        "None",
        "cat",
    )
    for warning in ("10 rows without a target", "the label 'NA', kept as a class", "'Cat', 'cat'"):
        assert warning in caplog.text


def test_useless_columns_are_left_out_with_a_notice(caplog):
    frame = blobs_frame(100).assign(
        year=np.arange(100) + 1900,
        number=np.arange(100) + 7,
        customerID=np.random.default_rng(0).permutation(100) * 13,
        code=[f"X{n}" for n in range(100)],
        country="NZ",
        remark=[f"the customer called us {n} times" for n in range(100)],
    )
    names = [
        c.name for c in problem_of(frame, "kind", **{"data.ignore": "b"}).data.preprocessing.inputs.columns
    ]
    assert names == ["a", "colour", "year"]
    notice = (
        "'number' (it counts the rows, like an ID), 'customerID' (an ID), "
        "'code' (nearly all different, like an ID), 'country' (constant), 'remark' (free text)"
    )
    assert notice in caplog.text
    assert (
        "number" in problem_of(frame, "kind", **{"data.keep": ["number"]}).data.preprocessing.inputs.features
    )


def encoded(preprocessing, folder, text):
    (folder / "new.csv").write_text(text)
    return preprocessing.inputs.encode(preprocessing.read(folder / "new.csv"))


def fitted(folder, cells, **settings):
    """The preprocessing of a table with the columns name, c and y."""
    rows = [f"{'ab'[n % 2]};{cells[n % len(cells)]};{'uv'[n % 2]}\n" for n in range(30)]
    (folder / "train.csv").write_text("".join(["name;c;y\n", *rows]))
    return problem_of(folder / "train.csv", "y", **settings).data.preprocessing


@pytest.mark.parametrize(("cells", "value"), [(["7.730", "0,5"], 8500), (["7.730", "0.5"], 8.5)])
def test_a_file_that_does_not_show_its_decimal_mark_has_that_of_training(tmp_path, cells, value):
    assert encoded(fitted(tmp_path, cells), tmp_path, "name;c\na;8.500\nb;1\n")[0, -1] == value


@pytest.mark.parametrize(
    ("trained", "given", "warning"),
    [
        (["37%", "40%"], "38", "most of 'c' is far from the training values"),
        (["37", "40"], "38%", "in training they did not"),
        (["37%", "40"], "38%", "others do not"),
        (["x", "z"], "w", "unseen in training: w"),
        (["37%", "40%", "0"], "0.38", None),
    ],
)
def test_cells_that_differ_from_training_get_a_warning(tmp_path, caplog, trained, given, warning):
    encoded(fitted(tmp_path, trained), tmp_path, f"name;c\na;{given}\n")
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(("last", "n_rows"), [("Total;7", 3), ("Total;3,5", 2), ("Total;", 2)])
def test_no_row_is_skipped_in_silence_and_a_total_must_look_like_one(tmp_path, caplog, last, n_rows):
    text = f"name;c\na;1,5\n;\nb;2\n{last}\n"
    assert len(encoded(fitted(tmp_path, ["1", "5"]), tmp_path, text)) == n_rows
    assert "1 empty row: 3" in caplog.text
    assert ("row 5, which looks like a total" in caplog.text) == (n_rows == 2)


def test_letter_case_can_matter(tmp_path, caplog):
    assert fitted(tmp_path, ["AA", "Aa", "aa"]).inputs.features == ["name = a", "name = b"]
    assert "data.match_case" in caplog.text
    preprocessing = fitted(tmp_path, ["AA", "Aa", "aa"], **{"data.match_case": "c"})
    assert list(encoded(preprocessing, tmp_path, "name;c\na;Aa\n")[0, 2:]) == [0, 1, 0]


def test_a_stray_word_among_numbers_is_announced_and_missing(caplog):
    frame = blobs_frame().astype({"a": object})
    frame.loc[4, "a"] = "ask Sam"
    preprocessing = problem_of(frame, "kind").data.preprocessing
    assert "row 5, column 'a': not a number" in caplog.text
    assert np.isnan(preprocessing.inputs.encode(preprocessing.read(frame))[4, 0])


def test_preprocessing_is_fitted_on_the_training_rows_only():
    frame = blobs_frame().assign(size=np.linspace(0, 1, 300) ** 2)
    first = problem_of(frame, "size")
    held_out = np.setdiff1d(np.arange(300), first.data.train.index)
    frame.loc[held_out, ["a", "size"]] += 100
    frame.loc[held_out, "colour"] = "violet"
    assert problem_of(frame, "size").data.preprocessing == first.data.preprocessing
