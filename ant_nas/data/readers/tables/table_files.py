"""Files that hold one table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.common.lazy import require
from ant_nas.data.readers.limits import BYTES_A_PIECE, check_cells, check_columns, check_memory, within_memory
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.tables.arff import read_arff
from ant_nas.data.readers.tables.delimited import read_delimited
from ant_nas.data.readers.tables.text_files import open_text
from ant_nas.data.readers.tables.workbooks import read_workbook
from ant_nas.data.tables.table import Table

_PARQUET_ROWS_A_PIECE = 100_000
_PARQUET_ROWS_MEASURED = 100
"""These are few enough to fit even if each holds megabytes."""


def read(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[Table]:
    """The table, in one piece or in pieces of bounded size."""
    suffix = path.suffix.lower()
    with within_memory(path):
        if suffix in (".parquet", ".pq"):
            yield from _read_parquet(path, whole)
        elif suffix in (".xlsx", ".xlsm", ".xls"):
            yield from read_workbook(path, options).tables(whole=whole)
        else:
            reader = read_arff if ".arff" in path.name.lower() else read_delimited
            with open_text(path, options.settings.encoding, whole=whole) as file:
                yield from reader(file, options).tables(whole=whole)


def _read_parquet(path: Path, whole: bool) -> Iterator[Table]:
    require("pyarrow", extra="tables", purpose="Reading Parquet")
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            schema = file.schema_arrow
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            check_columns(path, sum(name not in index for name in schema.names))
            if whole:
                _check_parquet_memory(path, file)
                pieces = [file.read()]
            else:
                pieces = file.iter_batches(
                    max(1, min(_PARQUET_ROWS_A_PIECE, BYTES_A_PIECE // _row_bytes(file)))
                )
            n_rows = 0
            for piece in pieces:
                yield Table.of(str(path), piece.to_pandas(), first_row=n_rows + 1)
                n_rows += len(piece)
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _check_parquet_memory(path: Path, file: Any) -> None:
    """Check what the file says of itself, and only then what its first rows show."""
    metadata = file.metadata
    check_cells(path, metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_memory(path, "its unpacked columns", sum(group.total_byte_size for group in groups))
    check_memory(path, f"{metadata.num_rows:,} rows like its first", metadata.num_rows * _row_bytes(file))


def _row_bytes(file: Any) -> int:
    """Measure the first rows, since what repeats is stored once but unpacked for each row."""
    from pyarrow import DictionaryArray

    top = next(file.iter_batches(_PARQUET_ROWS_MEASURED), None)
    if not top:
        return 1
    # The rows of a categorical column go on sharing their texts.
    n_bytes = sum(column.nbytes for column in top.columns if not isinstance(column, DictionaryArray))
    return max(1, n_bytes // len(top))
