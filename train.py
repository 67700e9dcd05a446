"""The same as `geocnn train`."""

from geocnn.cli import run

if __name__ == "__main__":
    run("train")
