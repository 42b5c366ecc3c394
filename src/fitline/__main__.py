from fitline.cli import run

run()
