"""`python -m ant_nas.search` is `ant-nas search`."""

from ant_nas.cli import program

if __name__ == "__main__":
    program("search")
