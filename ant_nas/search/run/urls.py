"""The URL of a database, as `--storage` gives it."""

from pathlib import Path

import sqlalchemy
from sqlalchemy import URL
from sqlalchemy.exc import ArgumentError

from ant_nas.common.errors import InputError


def parse_url(storage: str) -> URL:
    try:
        url = sqlalchemy.make_url(storage)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        url.get_dialect()
    except (ArgumentError, ValueError):
        raise InputError(
            "--storage is not a database URL, such as sqlite:///FILE or postgresql://USER@HOST/DB."
        ) from None
    if "@" in f"{url.host}{url.database if url.host else ''}":
        raise InputError("--storage has more than one @. In a password, write it as %40.")
    if url.get_backend_name() != "sqlite":
        return url
    if url.database in (None, "", ":memory:"):
        raise InputError("--storage: a search cannot live in memory. Give a file, as in sqlite:///FILE.")
    return sqlite_url(Path(str(url.database)).expanduser())


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path.resolve()))
