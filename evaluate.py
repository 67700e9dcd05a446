"""The same as `geocnn evaluate`."""

from geocnn.cli import run

if __name__ == "__main__":
    run("evaluate")
