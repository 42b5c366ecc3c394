"""The compiled kernels are right without AVX-512, and without FMA."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

HASWELL = "+avx,+avx2,+bmi,+bmi2,+fma,+sse4.2"


@pytest.mark.parametrize(("name", "features"), [("haswell", HASWELL), ("generic", "")])
def test_kernels_for_another_processor(name, features):
    if name == "haswell" and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("Haswell's instructions need an x86 processor")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-k",
        "always",
        Path(__file__).with_name("test_kernels.py"),
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout
