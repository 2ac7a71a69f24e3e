"""Work that each of several hundred tiny searches would repeat, with the same result every time.

The programs that NNI starts, and those that tests run through `subprocess`, take none of these shortcuts.
"""

import copy
import sqlite3
from contextlib import suppress
from functools import cache

import sqlalchemy
from alembic.script import ScriptDirectory

from ant_nas.config import yaml_files


@cache
def take_shortcuts():
    _skip_sqlite_syncs()
    _compile_each_statement_once()
    _load_optunas_migrations_once()
    _parse_each_yaml_text_once()


def _skip_sqlite_syncs():
    """Waiting for the disk guards only against a power cut, and takes longer than a tiny search."""

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
    def configure(connection, _):
        if isinstance(connection, sqlite3.Connection):
            with suppress(sqlite3.Error):  # ant-nas is to meet a locked or damaged file by itself
                connection.execute("PRAGMA synchronous = OFF")


class _Statements(dict):
    """SQLAlchemy begins each key with the engine's own dialect object, which this cache leaves out."""

    def get(self, key):
        return super().get(key[1:])

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


def _compile_each_statement_once():
    """Every search makes new engines, and each of those would compile all of Optuna's queries again."""
    statements = _Statements()

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "engine_connect")
    def share(connection):
        if connection.dialect.name == "sqlite":
            connection.execution_options(compiled_cache=statements)


def _load_optunas_migrations_once():
    """To learn the schema's version, Optuna loads all its migrations for each storage that it opens."""
    load = ScriptDirectory.from_config
    loaded = {}

    def load_once(config):
        location = config.get_main_option("script_location")
        if location not in loaded:
            loaded[location] = load(config)
        return loaded[location]

    ScriptDirectory.from_config = load_once


def _parse_each_yaml_text_once():
    parse = cache(yaml_files.parse)
    yaml_files.parse = lambda text, source: copy.deepcopy(parse(text, source))
