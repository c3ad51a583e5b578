"""`KVFDFit-v0`: `CurveFit-v0` with the KVFD model."""

from numpy.typing import ArrayLike

from fitgym import kvfd
from fitgym.envs.curve_fit import CurveFitEnv, CurveFitVectorEnv
from fitgym.kvfd.paper import as_test


def _kvfd_model(
    curve: ArrayLike | None, /, test: kvfd.Test | str = "relaxation", prior: kvfd.Prior | None = None
) -> tuple[kvfd.Model, None]:
    if prior is None:
        from_paper = as_test(test) in map(kvfd.paper_test, kvfd.PAPER_TESTS)
        prior = kvfd.PAPER_PRIOR if curve is None or from_paper else kvfd.WIDE_PRIOR
    return kvfd.Model(test, prior), None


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

    ## Info
    `theta`, and `true_theta` if the curve is simulated.

    ## Arguments
    - `test`: one of `kvfd.PAPER_TESTS`, or a test object.
    - `prior`: by default `kvfd.PAPER_PRIOR`, or `kvfd.WIDE_PRIOR` for a measured curve of your own test.
    - `noise`: "gaussian", "uniform", "rayleigh" or "exponential".
    - `noise_level`: its standard deviation in the curve's unit; by default the paper's, 1e-7 for Gaussian.
    - `reward`: "drn", "blended" (the paper's equation 3) or "curve".
    - `steps`: "percent", or "whitened" for adaptive steps along the axes of the local Jacobian.
    - `start`: "random", "din" or `[E0, alpha, tau]`.
    - `curve`: a measured curve, or several for episodes to draw from.
    - `networks`: `Networks`, their file or a `Recipe`; by default shipped, or trained once and cached.

    `reset(options=...)` takes `start`, `curve` and `true_theta` for one episode.
    """

    make_model = _kvfd_model


class KVFDFitVectorEnv(CurveFitVectorEnv):
    """Many `KVFDFitEnv`s, stepped as arrays."""

    single = KVFDFitEnv
