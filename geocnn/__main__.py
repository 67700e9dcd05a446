from geocnn.cli import run

run()
