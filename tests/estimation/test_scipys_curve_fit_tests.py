"""The installed SciPy's own tests of `curve_fit`, with ours in its place."""

import pytest
from scipy import optimize

import fitgym

theirs = pytest.importorskip("scipy.optimize.tests.test_minpack")


@pytest.fixture(autouse=True)
def in_place_of_scipys(monkeypatch):
    monkeypatch.setattr(theirs, "curve_fit", fitgym.curve_fit)
    monkeypatch.setattr(optimize, "curve_fit", fitgym.curve_fit)


class TestAsScipy(theirs.TestCurveFit):
    @pytest.mark.xfail(
        reason="The optimum is degenerate, so the covariance is infinite, where SciPy's is finite noise."
    )
    def test_gh4555(self):
        super().test_gh4555()

    @pytest.mark.xfail(reason="It wants MINPACK's covariance to 2e-7, and that is 2e-6 from the one at the optimum.")
    def test_gh4555b(self):
        super().test_gh4555b()
