"""`python -m ant_nas.search` is `ant-nas search`."""

import sys

from ant_nas.cli import main

if __name__ == "__main__":
    sys.exit(main(["search", *sys.argv[1:]]))
