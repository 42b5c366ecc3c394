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
def uncompiled(monkeypatch):
    from fitline.kernels import jit

    monkeypatch.setattr(jit.choice, "mode", "never")
