"""Flags, progress, messages and exit codes. Nothing heavy is imported until a command runs."""

from ant_nas.cli.main import main, program

__all__ = ["main", "program"]
