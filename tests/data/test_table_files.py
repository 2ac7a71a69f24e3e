"""Valid tables in awkward files, and files that are read a piece at a time."""

import bz2
import csv
import datetime
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ant_nas.common.errors import InputError
from ant_nas.data.readers import ReadOptions, read, read_pieces
from ant_nas.data.readers.tables import delimited
from ant_nas.data.settings import DataSettings
from tests.support.data import blobs_frame, problem_of


def content(data, target="kind", **settings):
    problem = problem_of(data, target, **settings)
    return problem.data.fingerprint(), problem.test.fingerprint()


def lines(**options):
    return blobs_frame().to_csv(index=False, lineterminator="\n", **options).splitlines(keepends=True)


def with_line(position, line):
    return "".join([*lines()[:position], line, *lines()[position:]])


def aligned():
    rows = (f'{a:7.2f}   {b:7.2f}  {colour}\t"{kind}"\n' for a, b, colour, kind in blobs_frame().to_numpy())
    return "a b colour kind\n" + "".join(rows)


ARFF = """% notes, with commas
@RELATION blobs
@attribute 'a' numeric
@attribute b REAL
@attribute colour {red, green, 'grün'}
@attribute kind {ant,bee,wasp}
@data
% more, and, more, of, them
"""
FILES = {
    "units.csv": lambda: with_line(1, "cm,kg,,\n"),
    "dashes.csv": lambda: with_line(1, "-,-,,\n"),
    "bracketed.csv": lambda: with_line(1, "[m/s],(°C),[-],[-]\n"),
    "comment.csv": lambda: with_line(200, "# the second batch\n"),
    "late-header.csv": lambda: with_line(250, lines()[0]),
    "late-gap.csv": lambda: with_line(250, ",,,\n\n"),
    "trailing-commas.csv": lambda: "".join(lines()).replace("bee\n", "bee,,\n"),
    "total.csv": lambda: "".join(lines()) + "Total,12,,\n",
    "dos.csv": lambda: "".join(lines()) + "\x1a",
    "commas.csv": lambda: "".join(lines(sep=";", decimal=",")),
    "aligned.data": aligned,
    "blobs.arff": lambda: ARFF + "".join(lines()[1:]).replace("grün", "'grün'"),
    "blobs.csv.bz2": lambda: bz2.compress("".join(lines()).encode()),
    "blobs.csv.xz": lambda: lzma.compress("".join(lines()).encode("utf-16")),
}


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(delimited, "_MAX_LINES_A_PIECE", 37)
        monkeypatch.setattr(delimited, "_MAX_TOP_LINES", 0)


def saved(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_like_the_frame(tmp_path, pieces, name):
    assert content(saved(tmp_path, name, FILES[name]())) == content(blobs_frame())


@pytest.mark.parametrize("seed", range(6))
def test_any_cells_that_the_csv_module_wrote_come_back(tmp_path, pieces, seed):
    random = np.random.default_rng(seed)
    words = [
        "Jo\n1 Main St, Springfield, IL",
        'a "b"',
        "x;y|z",
        "a,b,c\nd,e,f\ng",
        "é",
        "x" * 140_000 if seed == 0 else "x",
    ]
    frame = pd.DataFrame(
        {"text": random.choice(np.array(words, object), 90), "n": random.normal(size=90).round(4)}
    )
    frame.assign(kind="ant").to_csv(tmp_path / "t.csv", index=False, sep=",;\t"[seed % 3])
    limit = csv.field_size_limit()
    table = read(tmp_path / "t.csv", ReadOptions(columns=["kind"])).train.inputs
    assert table.frame[["text", "n"]].to_numpy().tolist() == frame.to_numpy().tolist()
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_line(250, "1,2,red,ant,5\n"), "row 251: 5 cells, but the header has 4"),
        (
            with_line(250, '1,2,"red,ant\n3,4,red,bee\n5,6,"green,ant\n'),
            "row 251: a quotation mark is not closed",
        ),
        ("".join(lines()) + '1,2,red,"ant\n', "row 302: a quotation mark is not closed"),
    ],
    ids=["long", "swallowed", "last"],
)
def test_a_fault_far_down_is_named_by_its_row(tmp_path, pieces, text, message):
    with pytest.raises(InputError, match=message):
        content(saved(tmp_path, "t.csv", text))


def test_a_word_far_down_among_numbers_changes_only_its_cell(tmp_path, pieces, caplog):
    frame = blobs_frame().assign(a=lambda f: (f.a + 1.001).round(3))
    frame.loc[280, "a"] = np.nan
    frame.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",", na_rep="broken")
    assert content(tmp_path / "t.csv") == content(frame)
    assert "row 282, column 'a': not a number" in caplog.text


def test_a_file_without_a_header_has_numbered_columns(tmp_path, caplog):
    path = saved(tmp_path, "t.data", "".join(lines()[1:]))
    assert content(path, "3") == content(blobs_frame())
    assert "has no header" in caplog.text
    with pytest.raises(InputError, match="Add a header row"):
        content(path, "ant")
    assert len(read(path, ReadOptions(settings=DataSettings(header=True))).train) == 299


@pytest.mark.parametrize("header", ["2019,2020,colour,kind", "0,1,2,3"])
def test_a_header_may_be_numbers(tmp_path, header):
    path = saved(tmp_path, "t.csv", "".join([header + "\n", *lines()[1:]]))
    assert read(path, ReadOptions()).train.inputs.names == header.split(",")


def test_a_guessed_encoding_is_named_and_can_be_overridden(tmp_path, caplog):
    text = "town,n\n" + "York,1\n" * 50_000 + "São Paulo,2\nMálaga,3\nZürich,4\n"
    path = saved(tmp_path, "t.csv", text.encode("cp1252"))
    assert read(path, ReadOptions()).train.inputs.frame["town"].iloc[-3] == "São Paulo"
    assert "is not UTF-8, so it is read as" in caplog.text
    told = read(path, ReadOptions(settings=DataSettings(encoding="cp1251")))
    assert told.train.inputs.frame["town"].iloc[-3] == "Sгo Paulo"  # noqa: RUF001
    with pytest.raises(InputError, match="is not utf-8 text"):
        read(path, ReadOptions(settings=DataSettings(encoding="utf-8")))


@pytest.mark.parametrize("name", ["blobs.csv.bz2", "blobs.csv.xz"])
def test_an_archive_that_was_cut_short_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="damaged or cut short"):
        content(saved(tmp_path, name, FILES[name]()[:-20]))


def test_a_long_file_comes_in_pieces_and_shows_its_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(delimited, "_MAX_LINES_A_PIECE", 100)
    monkeypatch.setattr(delimited, "_SECONDS_BETWEEN_NEWS", -1)
    caplog.set_level("INFO")
    path = saved(tmp_path, "t.csv", FILES["total.csv"]())
    assert [len(source.train) for source in read_pieces(path, ReadOptions())] == [100, 100, 100]
    assert "200 lines" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", words) for words in ("£5 £12", "€", "5€ £6", "Weiß Groß", "José Peña", "12°C", "it’s")),
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1251", "Москва Казань"),
        ("cp932", "東京 大阪 名古屋"),
        ("gbk", "北京 上海 广州"),
    ],
)
def test_a_few_words_among_many_plain_cells_keep_their_letters(tmp_path, encoding, words):
    cells = words.split() * 20
    text = "age,job,status,word\n" + "".join(f"{n},teacher,married,{cell}\n" for n, cell in enumerate(cells))
    table = read(saved(tmp_path, "t.csv", text.encode(encoding)), ReadOptions()).train.inputs
    assert table.frame["word"].tolist() == cells


@pytest.mark.parametrize(("separator", "name"), [(",", '"{}"'), (" ", '"car {}"'), ("\t", "{}")])
def test_the_row_names_of_r_have_no_cell_in_the_header(tmp_path, pieces, separator, name):
    header, *rows = lines(sep=separator)
    text = header + "".join(f"{name.format(n)}{separator}{row}" for n, row in enumerate(rows, start=1))
    assert content(saved(tmp_path, "t.txt", text)) == content(blobs_frame())


@pytest.mark.parametrize("text", ["id,price\n1,2,5\n2,3,5\n3,4,5\n", "x;y\n1;2;5\n1;3;5\n3;4;5\n"])
def test_a_stray_separator_in_every_row_is_not_taken_for_row_names(tmp_path, text):
    with pytest.raises(InputError, match="row 2: 3 cells, but the header has 2"):
        read(saved(tmp_path, "t.csv", text), ReadOptions())


@pytest.mark.parametrize("last", ["END\n", "300", '"-1.2"\n\n', "END\n300\n"])
def test_a_last_line_with_one_cell_is_no_row(tmp_path, pieces, caplog, last):
    path = saved(tmp_path, "t.csv", "".join(lines()) + last)
    assert sum(len(source.train) for source in read_pieces(path, ReadOptions())) == 300
    assert "skipping row 302" in caplog.text
    assert "end early" not in caplog.text


@pytest.mark.parametrize(
    ("text", "notice"),
    [("x,z,y\n1,2,a\n3,4,b\n5,,\n", ""), ("x,y\n1,a\n2\n3,b\n", "(3)"), ("x,y\n1\n2\n3\n", "(2, 3, 4)")],
)
def test_other_rows_with_one_value_stay(tmp_path, caplog, text, notice):
    assert len(read(saved(tmp_path, "t.csv", text), ReadOptions(columns=["x", "y"])).train) == 3
    assert (f"end early {notice}" in caplog.text) == bool(notice)


def test_the_typed_cells_of_a_workbook(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["whole", "part", "day", "flag", "error", "y"])
    for row in ([2.0, 1.125, datetime.date(2020, 1, 2), False, "#DIV/0!", " a "], [], [0, 0.5]):
        book.active.append(row)
    book.save(tmp_path / "misnamed.xls")
    frame = read(tmp_path / "misnamed.xls", ReadOptions(columns=["y"])).train.inputs.frame
    assert frame.loc[2].tolist() == ["2", "1.1250", "2020-01-02", "False", "", "a"]
    assert frame.loc[4].tolist() == ["0", "0.5", "", "", "", ""]
    assert "skipping 1 empty row: 3" in caplog.text
