"""`fitline warm`."""

import subprocess
import sys

LEFT_OUT = """
import importlib, pkgutil
import fitline.kernels
from fitline.cli.warm import warm

warm([], standalone_mode=False)
for module in pkgutil.iter_modules(fitline.kernels.__path__):
    importlib.import_module(f"fitline.kernels.{module.name}")
print("left out:", *[each.source.__name__ for each in fitline.kernels.jit.kernels if not each.compiled])
"""


def test_every_kernel_is_reached():
    done = subprocess.run([sys.executable, "-c", LEFT_OUT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *_, kept_in, left_out = done.stdout.splitlines()
    assert kept_in.startswith("Compiled code is kept in ")
    assert left_out == "left out:"
