"""`KVFDFit-v0`."""

from typing import Any

from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from fitgym import kvfd
from fitgym.common.arrays import check_count
from fitgym.envs.fitting.curves import Noise
from fitgym.envs.fitting.episodes import FitEpisodes
from fitgym.envs.fitting.search import Steps
from fitgym.envs.shells import MAX_ENVS, BatchEnv, SingleEnv, check_settings
from fitgym.kvfd.paper import as_test
from fitgym.networks.store import NetworkSource


class KVFDFitEnv(SingleEnv[FitEpisodes]):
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

    def __init__(self, test: kvfd.Test | str = "relaxation", render_mode: str | None = None, **settings: Any) -> None:
        check_settings("KVFDFit-v0", settings, _episodes, ["test"])
        super().__init__(_episodes(test, 1, **settings), render_mode)


class KVFDFitVectorEnv(BatchEnv[FitEpisodes]):
    """Many `KVFDFitEnv`s, stepped as arrays."""

    def __init__(
        self,
        num_envs: int = 1,
        test: kvfd.Test | str = "relaxation",
        render_mode: str | None = None,
        max_episode_steps: int = 300,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        check_count("num_envs", num_envs, 1, MAX_ENVS)
        check_settings("KVFDFit-v0", settings, _episodes, ["test"])
        super().__init__(_episodes(test, num_envs, **settings), render_mode, max_episode_steps, autoreset_mode)


def _episodes(
    test: kvfd.Test | str,
    count: int,
    /,
    *,
    prior: kvfd.Prior | None = None,
    noise: str = "gaussian",
    noise_level: float | None = None,
    reward: str = "drn",
    steps: Steps = "percent",
    start: ArrayLike = "random",
    curve: ArrayLike | None = None,
    networks: NetworkSource = None,
) -> FitEpisodes:
    if prior is None:
        from_paper = as_test(test) in map(kvfd.paper_test, kvfd.PAPER_TESTS)
        prior = kvfd.PAPER_PRIOR if curve is None or from_paper else kvfd.WIDE_PRIOR
    return FitEpisodes(
        kvfd.Model(test, prior),
        count,
        noise=Noise(noise, noise_level),
        reward=reward,
        steps=steps,
        start=start,
        curve=curve,
        networks=networks,
    )
