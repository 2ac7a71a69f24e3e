"""`python -m ant_nas` is `ant-nas`."""

from ant_nas.cli import program

if __name__ == "__main__":
    program()
