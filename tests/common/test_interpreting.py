"""A small first job compiles nothing, and gets the compiled code's result."""

import math
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from raw_curves import simulate, write_jpk

from fitgym.common import interpreting as module
from fitgym.common.interpreting import interpreting
from fitgym.common.jit import kernel

FIT = ["fit", "a.jpk-force", "--probe", "sphere", "--radius", "5um", "--out"]


@pytest.mark.parametrize("test", ["relaxation", "load-unload"])
def test_the_first_fit_of_one_curve_compiles_nothing(command, test):
    write_jpk("a.jpk-force", {0: simulate(np.random.default_rng(3), test)[0]})
    # Without the limits on time, so that a busy machine changes nothing.
    script = "import fitgym.common.interpreting as i; i._MOST_FOR_A_KERNEL = i._MOST_IN_ALL = 1e9\n"
    script += "import fitgym.cli; fitgym.cli.main()"
    empty = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute())}
    subprocess.run([sys.executable, "-c", script, *FIT, "cold"], env=empty, check=True, capture_output=True)
    assert list(Path("cache").rglob("*.nbc")) == []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_MOST_IN_ALL", 0)
        assert command(*FIT, "warm")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("cold/fits.csv"), pd.read_csv("warm/fits.csv"), rtol=1e-3)


@pytest.fixture
def roots(monkeypatch):
    """A kernel that has never been compiled."""
    monkeypatch.setattr(module, "_seconds", defaultdict(float))
    scope = {"math": math}
    exec("def roots(values):\n  for i in range(len(values)):\n    values[i] = math.sqrt(values[i])", scope)
    return kernel(scope["roots"])


def test_a_call_that_python_cannot_finish_is_undone_and_compiled(roots):
    values = np.array([16.0, 81.0])
    with interpreting(is_small_job=True):
        roots(values)
        assert (values.tolist(), roots.signatures) == ([4, 9], [])
        values[1] = -1
        roots(values)
    assert np.array_equal(values, [2, np.nan], equal_nan=True)


def test_a_large_call_is_compiled(roots):
    with interpreting(is_small_job=True):
        roots(np.ones(1_000_000))
    assert roots.signatures


def test_many_small_jobs_are_compiled_in_the_end(roots, monkeypatch):
    monkeypatch.setattr(module, "_MOST_IN_ALL", 1e-9)
    for compiled in (0, 1):
        with interpreting(is_small_job=True):
            roots(np.ones(3))
        assert len(roots.signatures) == compiled
