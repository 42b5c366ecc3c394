import os

import pytest
from hypothesis import HealthCheck, settings

# Tests use the compiled kernels unless they ask otherwise; so do the processes that they start.
os.environ.setdefault("FITLINE_JIT", "always")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def jit_mode(monkeypatch):
    """Call it with "never" to run the kernels uncompiled for the rest of a test."""
    from fitline.kernels import jit

    def choose(mode):
        monkeypatch.setattr(jit.choice, "mode", mode)
        for kernel in jit.kernels if mode == "never" else ():
            monkeypatch.setattr(kernel, "compiled", None)

    return choose
