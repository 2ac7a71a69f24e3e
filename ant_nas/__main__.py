"""`python -m ant_nas` is `ant-nas`."""

import sys

from ant_nas.cli import main

if __name__ == "__main__":
    sys.exit(main())
