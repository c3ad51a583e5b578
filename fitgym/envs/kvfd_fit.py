"""`KVFDFit-v0`: `CurveFit-v0` with the KVFD model."""

from typing import Any

from numpy.typing import ArrayLike

from fitgym import kvfd
from fitgym.common.arrays import check_choice
from fitgym.envs.curve_fit import CurveFitEnv, CurveFitVectorEnv
from fitgym.kvfd.paper import as_test
from fitgym.kvfd.protocols import from_spec

_PRIORS = {"paper": kvfd.PAPER_PRIOR, "wide": kvfd.WIDE_PRIOR}


def _kvfd_model(
    curve: ArrayLike | None,
    /,
    test: kvfd.Test | str | dict[str, Any] = "relaxation",
    prior: kvfd.Prior | str | dict[str, Any] | None = None,
) -> tuple[kvfd.Model, None]:
    chosen = _test_from(test) if isinstance(test, dict) else as_test(test)
    if prior is None:
        prior = "paper" if curve is None or chosen in map(kvfd.paper_test, kvfd.PAPER_TESTS) else "wide"
    if isinstance(prior, str):
        check_choice("prior", prior.lower(), _PRIORS)
        prior = _PRIORS[prior.lower()]
    return kvfd.Model(chosen, kvfd.Prior(**prior) if isinstance(prior, dict) else prior), None


def _test_from(spec: dict[str, Any]) -> kvfd.Test:
    try:
        test = from_spec(spec)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"a test's dict must be as `test.spec()` gives it: {error!r}") from None
    return as_test(test)


class KVFDFitEnv(CurveFitEnv):
    """Find the viscoelastic parameters `[E0, alpha, tau]` behind a noisy curve.

    ## Actions
    `Discrete(8)`. Action `a` raises parameter `i` by 1% if bit `i` of `a` is set, and lowers it by 1%
    otherwise. Parameters stop at the prior's bounds.

    ## Observations
    A float32 vector that holds nothing of the truth:

    | Index | Meaning |
    | --- | --- |
    | 0 to 2 | The current parameters, with the prior's bounds at -1 and 1 |
    | 3 to 18 | The shape of the residual, along the 16 directions that the test's curves span |
    | 19 | The log of the residual's size along those directions, relative to the current curve |
    | 20 | The same for the rest of the residual, which is noise |
    | 21 | With whitened steps only: the same for the step length |

    ## Reward
    The DRN's output for the action taken, from 0 to 1: its estimate of how close the new parameters
    are to the truth.

    ## Start and end
    The truth and the start are drawn independently from the prior. Episodes never terminate, since
    rewards are positive and an agent would learn to stall. They are truncated after 300 steps.

    ## Measure
    `info["box_error"]`, the RMS error of the parameters as shares of the prior's ranges. `info` also holds `theta`
    and `true_theta`. A measured curve has no truth, and is judged by `info["return"]`.

    ## Arguments
    - `test`: one of `kvfd.PAPER_TESTS`, a test object, or its `spec()`.
    - `prior`: "paper", "wide", a `Prior`, or a dict of `(low, high)` or `(low, high, "log")` by name. The default is
      "paper", or "wide" for a measured curve of your own test.
    - `noise`: "gaussian", "uniform", "rayleigh" or "exponential".
    - `noise_level`: its standard deviation in the curve's unit; by default the paper's, 1e-7 for Gaussian.
    - `reward`: "drn", "blended" (the paper's equation 3), "curve" or "closeness".
    - `steps`: "percent", or "whitened" for adaptive steps along the axes of the local Jacobian.
    - `start`: "random", "din" or `[E0, alpha, tau]`.
    - `curve`: a measured curve, or several for episodes to draw from.
    - `networks`: `Networks`, their file, a `Recipe` or a dict of its fields. By default they are the shipped ones,
      or trained once and cached.

    `reset(options=...)` takes `start`, `curve` and `true_theta` for one episode.
    """

    make_model = _kvfd_model


class KVFDFitVectorEnv(CurveFitVectorEnv):
    """Many `KVFDFitEnv`s, stepped as arrays."""

    single = KVFDFitEnv
