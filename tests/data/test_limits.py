"""A file that is past a limit, or too large for the memory, is refused before it is parsed."""

import gzip
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import torch

from ant_nas.cli import main
from ant_nas.common.errors import InputError
from ant_nas.data.readers import ReadOptions, limits, read, read_pieces
from ant_nas.data.readers.tables import delimited, text_files
from ant_nas.data.tables.table import Table

OPTIONS = ReadOptions(columns=["y"])


@pytest.fixture
def little_memory(tmp_path, monkeypatch):
    """A container that has 2 MB left."""
    used = psutil.Process().memory_info()
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: used)
    (tmp_path / "memory.max").write_text(f"{used.rss + 2_000_000}\n")
    monkeypatch.setattr(limits, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])


@pytest.fixture
def no_parsing(monkeypatch):
    monkeypatch.setattr(pd, "read_csv", None)
    monkeypatch.setattr(Table, "__post_init__", None)


def text(content):
    return lambda path: path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(content.encode()))


def workbook(cells):
    """Ten rows of x and y, and more cells by their row and column."""

    def write(path):
        book = openpyxl.Workbook()
        for row in [("x", "y"), *((n / 2, "ab"[n % 2]) for n in range(10))]:
            book.active.append(row)
        for (row, column), value in cells.items():
            book.active.cell(row, column, value)
        book.save(path)

    return write


def parquet(columns):
    return lambda path: pyarrow.parquet.write_table(pa.table(columns), path, store_schema=False)


def idx(shape, n_bytes):
    def write(folder):
        folder.mkdir()
        content = b"\0\0\x08\x03" + np.array(shape, ">u4").tobytes() + bytes(n_bytes)
        (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(content))
        (folder / "train-labels-idx1-ubyte").touch()

    return write


def long_sheet(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<row/>" * 500_000)


def wide(separator, n_columns):
    names = separator.join(f"c{n}" for n in range(n_columns))
    return text(f"{names}\n" + (separator.join("1" * n_columns) + "\n") * 3)


WIDE = {
    "commas.csv": wide(",", 10_001),
    "tabs.tsv.gz": wide("\t", 20_000),
    "empty.csv": text("x,y" + "," * 20_000 + "\n1,2\n"),
    "no-header.csv": text(("1," * 10_000 + "1\n") * 3),
    "t.arff": text("".join(f"@attribute c{n} real\n" for n in range(10_001)) + "@data\n1\n"),
    "t.xlsx": workbook({(1, n): "c" for n in range(1, 10_002)}),
    "t.parquet": parquet({f"c{n}": pa.nulls(1) for n in range(10_001)}),
    "inputs.npz": lambda path: np.savez(path, x=np.zeros((2, 10_001))),
    "t.npy": lambda path: np.save(path, np.zeros((2, 10_001))),
}
LARGE = {
    "plain.csv": text("x,y\n" + ("a" * 999 + ",1\n") * 3_000),
    "long-cells.csv.gz": text("x,y\n" + ("a" * 999 + ",1\n") * 3_000),
    "many-rows.csv.gz": text("x,y\r" + "1,2\r" * 200_000),
    "many-cells.csv.gz": text("a,b,c,d,e,f,g,y\n" + "1,2,3,4,5,6,7,8\n" * 30_000),
    "long.xlsx": long_sheet,
    "diagonal.xlsx": workbook({(20 + n, 1 + n): 1 for n in range(600)}),
    "many-rows.parquet": parquet({"y": np.zeros(300_000)}),
    "one-text.parquet": parquet({"y": pa.DictionaryArray.from_arrays([0] * 5_000, ["a" * 1_000])}),
    "t.npz": lambda path: np.savez_compressed(path, x=np.zeros((3_000, 32, 32), np.uint8)),
    "bytes.npz": lambda path: np.savez_compressed(path, x=np.zeros((300_000, 2), np.uint8)),
    "t.mat": lambda path: scipy.io.savemat(path, {"m": np.zeros((10_000, 28))}, do_compression=True),
    "idx": idx((3_000, 32, 32), 3_000 * 32 * 32),
}


@pytest.mark.parametrize("name", WIDE)
def test_too_many_columns(tmp_path, no_parsing, name):
    WIDE[name](tmp_path / name)
    with pytest.raises(InputError, match=rf"{name} has [\d,]+ columns; the limit is 10,000\.$"):
        read(tmp_path / name, OPTIONS)


@pytest.mark.parametrize("name", LARGE)
def test_too_large_for_the_memory(tmp_path, little_memory, no_parsing, name):
    LARGE[name](tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.* is too large for the memory: .* and 2 MB are left"):
        read(tmp_path / name, OPTIONS)


@pytest.mark.parametrize(("name", "n_rows"), [("long-cells.csv.gz", 3_000), ("one-text.parquet", 5_000)])
def test_a_file_that_is_read_in_pieces_need_not_fit(tmp_path, little_memory, monkeypatch, name, n_rows):
    for module in ("delimited", "table_files"):
        monkeypatch.setattr(f"ant_nas.data.readers.tables.{module}.BYTES_A_PIECE", 500_000)
    LARGE[name](tmp_path / name)
    sizes = [len(source.train) for source in read_pieces(tmp_path / name, OPTIONS)]
    assert sum(sizes) == n_rows
    assert max(sizes) < 600


def test_what_only_seems_large_is_read(tmp_path, little_memory):
    text("a,b,c,d,e,f,g,y\n" + ('1,2,3,4,5,6,"' + "a\n" * 29 + '",8\n') * 1_000)(tmp_path / "lines.csv")
    pd.DataFrame({"y": pd.Categorical([f"{n:099}" for n in range(5_000)])}).to_parquet(tmp_path / "t.parquet")
    np.savez_compressed(tmp_path / "t.npz", x=np.zeros((9, 2)), unused=np.zeros(10**6))
    sizes = [len(read(tmp_path / name, OPTIONS).train) for name in ("lines.csv", "t.parquet", "t.npz")]
    assert sizes == [1_000, 5_000, 9]


def test_a_line_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE_BYTES", 2**20)
    text("x,y\n1,2\n" + "," * 2**22)(tmp_path / "t.csv.gz")
    with pytest.raises(InputError, match="has a line of over 1 MiB"):
        next(read_pieces(tmp_path / "t.csv.gz", OPTIONS))


def test_an_idx_file_is_unpacked_only_as_far_as_its_header_says(tmp_path):
    idx((2, 4, 4), 10**6)(tmp_path / "idx")
    with pytest.raises(InputError, match=r"holds more than an array of shape \[2, 4, 4\]"):
        read(tmp_path / "idx", OPTIONS)


def test_a_stray_cell_far_from_a_table_is_skipped(tmp_path, caplog):
    workbook({(100_000, 16_384): "note"})(tmp_path / "t.xlsx")
    frame = read(tmp_path / "t.xlsx", OPTIONS).train.inputs.frame
    assert (list(frame.columns), len(frame)) == (["x", "y"], 10)
    assert "skipping row 100000, which looks like a remark" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_the_limit_of_the_process_counts(monkeypatch):
    limit = psutil.Process().memory_info().vms + 10**8
    limits_by_kind = {psutil.RLIMIT_AS: limit, psutil.RLIMIT_DATA: psutil.RLIM_INFINITY}
    monkeypatch.setattr(psutil.Process, "rlimit", lambda _, kind: (limits_by_kind[kind],) * 2)
    assert limits.memory_left() == pytest.approx(10**8, rel=0.2)


def test_a_file_is_named_if_the_memory_runs_out_all_the_same(table, monkeypatch):
    monkeypatch.setattr(delimited, "top_lines", lambda _: np.empty(2**60, np.uint8))
    with pytest.raises(InputError, match=r"blobs\.csv is too large for the memory, which ran out"):
        read(table, OPTIONS)


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_a_command_that_runs_out_of_memory_says_so(monkeypatch, capsys, allocate):
    monkeypatch.setattr("ant_nas.cli.commands.predict.run", lambda _: allocate(2**57))
    assert main(["predict", "model", "--data", "t.csv"]) == 1
    assert "The memory ran out" in capsys.readouterr().err
