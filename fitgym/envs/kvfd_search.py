"""`KVFDSearch-v0`."""

from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from fitgym.envs.fitting.episodes import FitBatchEnv, FitEpisodes
from fitgym.envs.kvfd_fit import PriorSetting, TestSetting, kvfd_model
from fitgym.envs.shells import SingleEnv


class KVFDSearchEnv(SingleEnv[FitEpisodes]):
    """`KVFDSearch-v0`: the search of `KVFDFit-v0`, rewarded only by how well the curve fits.

    On `KVFDFit-v0` a network has done the hard part, and the action with the best reward is the best action. Here
    looking ahead pays. The env needs no network, and does not import torch.

    | | |
    | --- | --- |
    | Actions | `Discrete(8)`. Bit `i` gives the sign of a whitened step along direction `i`. |
    | Observation | That of `KVFDFit-v0`, and the length of a step: 22 float32 values |
    | Reward | `-log10(RMS residual / RMS curve) / 10`, clipped to 0 to 1 |
    | Start, end, judged by | As in `KVFDFit-v0`, whose options for `reset` it also takes |

    Good fits lie along a narrow, curved valley, in which steps of 1% stall. **Whitened steps** follow the valley. Their
    three directions are the singular vectors of the curve's Jacobian in log parameters, strongest first. A step along
    any of them changes the curve by the same length, the stride, but moves the log parameters by at most 0.3. The
    weakest direction bends with the valley, and a step that meets a bound slides along it.

    The stride grows by 1.3 after a gain in reward, and otherwise halves. So the move that fits best now often leaves
    the stride too short to travel the valley.

    Args:
        render_mode: "rgb_array" for `render()` to draw the curves, and the path of the guess.
        test: How the material is loaded, as in `KVFDFit-v0`.
        prior: The ranges of the parameters, as in `KVFDFit-v0`.
        noise: "gaussian", "uniform", "rayleigh" or "exponential".
        noise_level: The noise's standard deviation, in the curve's unit. By default 1e-7 for Gaussian noise.
        start: The first guess: "random", "din" (which does need a network), or `[E0, alpha, tau]` in Pa and seconds.
        curve: A measured curve in SI units, or an array of several, to fit in place of simulated ones.
    """

    rewards_states = True

    def __init__(
        self,
        render_mode: str | None = None,
        *,
        test: TestSetting = "relaxation",
        prior: PriorSetting = None,
        noise: str = "gaussian",
        noise_level: float | None = None,
        start: ArrayLike = "random",
        curve: ArrayLike | None = None,
    ) -> None:
        episodes = FitEpisodes(
            kvfd_model(test, prior, curve),
            1,
            noise=noise,
            noise_level=noise_level,
            reward="curve",
            steps="whitened",
            start=start,
            curve=curve,
        )
        super().__init__(episodes, render_mode)


class KVFDSearchVectorEnv(FitBatchEnv):
    """Many `KVFDSearchEnv`s, stepped as arrays.

    Args:
        num_envs, render_mode, max_episode_steps, autoreset_mode: As in `fitgym.envs.shells.BatchEnv`.
        test, prior, noise, noise_level, start, curve: As in `KVFDSearchEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        *,
        test: TestSetting = "relaxation",
        prior: PriorSetting = None,
        noise: str = "gaussian",
        noise_level: float | None = None,
        start: ArrayLike = "random",
        curve: ArrayLike | None = None,
    ) -> None:
        episodes = FitEpisodes(
            kvfd_model(test, prior, curve),
            num_envs,
            noise=noise,
            noise_level=noise_level,
            reward="curve",
            steps="whitened",
            start=start,
            curve=curve,
        )
        super().__init__(episodes, render_mode, max_episode_steps, autoreset_mode)
