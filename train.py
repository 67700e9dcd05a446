"""The same as `geocnn train`."""

import sys

from geocnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
