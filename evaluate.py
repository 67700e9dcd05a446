"""The same as `geocnn evaluate`."""

import sys

from geocnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
