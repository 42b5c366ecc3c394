"""Export the cases' tables, run R on them, and rewrite answers.json."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from reference import FOLDER, table
from reference.cases import CASES, coding_formulas


def ask_r(rscript):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, case in CASES.items():
            table(case).to_csv(folder / f"{key}.csv", index=False)
        (folder / "questions.json").write_text(json.dumps({"cases": CASES, "codings": coding_formulas()}))
        subprocess.run([rscript, "answers.R", name], cwd=FOLDER, check=True)
        return json.loads((folder / "answers.json").read_text())


def laid_out(value, levels):
    """JSON with a line per key down to `levels`, so that a changed answer is a small diff."""
    if not levels or not isinstance(value, dict) or not value:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    lines = (f"{json.dumps(key)}: {laid_out(item, levels - 1)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def main(rscript="Rscript"):
    stored = ask_r(rscript)
    stored["cases"] = {key: case | {"answers": stored["cases"][key]} for key, case in CASES.items()}
    (FOLDER / "answers.json").write_text(laid_out(stored, 4) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
