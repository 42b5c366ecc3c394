from fitline.cli import main

main(prog_name="fitline")
