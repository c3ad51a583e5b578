"""`KVFDFit-v0`."""

from typing import TYPE_CHECKING, Any

from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from fitgym import kvfd
from fitgym.common.arrays import check_choice
from fitgym.envs.fitting.episodes import FitBatchEnv, FitEpisodes
from fitgym.envs.fitting.search import Steps
from fitgym.envs.shells import SingleEnv
from fitgym.kvfd.paper import as_test
from fitgym.kvfd.protocols import from_spec

if TYPE_CHECKING:
    from fitgym.networks.store import NetworkSource  # Importing it loads torch.

TestSetting = kvfd.Test | str | dict[str, Any]
PriorSetting = kvfd.Prior | str | dict[str, Any] | None
_PRIORS = {"paper": kvfd.PAPER_PRIOR, "wide": kvfd.WIDE_PRIOR}


def kvfd_model(test: TestSetting, prior: PriorSetting, curve: ArrayLike | None) -> kvfd.Model:
    """The model that an env's settings describe."""
    chosen = _test_from(test) if isinstance(test, dict) else as_test(test)
    if prior is None:
        prior = "paper" if curve is None or chosen in map(kvfd.paper_test, kvfd.PAPER_TESTS) else "wide"
    if isinstance(prior, str):
        check_choice("prior", prior.lower(), _PRIORS)
        prior = _PRIORS[prior.lower()]
    return kvfd.Model(chosen, kvfd.Prior(**prior) if isinstance(prior, dict) else prior)


def _test_from(spec: dict[str, Any]) -> kvfd.Test:
    try:
        test = from_spec(spec)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"a test's dict must be as `test.spec()` gives it: {error!r}") from None
    return as_test(test)


class KVFDFitEnv(SingleEnv[FitEpisodes]):
    """`KVFDFit-v0`: find the three parameters of a soft material from one noisy curve.

    The material follows the Kelvin-Voigt fractional derivative (KVFD) model. Its parameters are
    `theta = [E0, alpha, tau]`: a stiffness in Pa, a number from 0 (solid) to 1 (fluid), and a time in seconds. Each
    episode draws true parameters, simulates their curve, and adds noise. The agent starts from a wrong guess, and
    nudges it. It never sees the truth, and neither does its reward.

    | | |
    | --- | --- |
    | Actions | `Discrete(8)`. Bit `i` raises parameter `i` by 1% if it is set, and otherwise lowers it. |
    | Reward | From 0 to 1: how close to the truth the deep reward network (DRN) thinks the new guess is |
    | Start | The truth and the first guess are drawn independently from the prior |
    | End | Truncated after 300 steps. Rewards are positive, so ending at a good fit would pay an agent to stall. |
    | Judged by | `info["box_error"]`: the RMS error of the parameters, each as a share of its range |

    For example, action 5 is 101 in binary, so it raises E0 and tau and lowers alpha. Parameters stop at the prior's
    bounds. Episodes are judged by the error because an agent could exploit a learned reward. `info` also holds `theta`
    and `true_theta`. A measured curve has no truth, and is judged by `info["return"]`.

    The observation is a float32 vector. It describes the residual, which is the guess's curve less the noisy one. All
    curves of one test are combinations of 16 basic shapes, so the residual's part along those shapes, and the size of
    the rest, hold all that it says about the parameters under white noise.

    | Index | Meaning | Range |
    | --- | --- | --- |
    | 0 to 2 | The guess, with the prior's bounds at -1 and 1 | -1 to 1 |
    | 3 to 18 | The residual along the shapes as a unit vector u, shown as `asinh(100 u) / asinh(100)` | -1 to 1 |
    | 19 | Its length over that of the guess's curve, s, shown as `(log10(s) + 2) / 4` | Usually -1 to 1 |
    | 20 | The same for the rest of the residual, which is noise | Usually -1 to 1 |
    | 21 | With whitened steps only: the same for the length of a step | -3 once converged |

    To set up one episode, give `reset` any of `start`, `curve` and `true_theta`, as in
    `reset(options={"true_theta": [20_000, 0.2, 50]})`.

    Args:
        render_mode: "rgb_array" for `render()` to draw the curves, and the path of the guess.
        test: How the material is loaded: "relaxation", "load-unload", "creep" or "plate-creep", which are the DQMP
            paper's tests; a test of your own, such as a `kvfd.Relaxation`; or its `spec()`.
        prior: The ranges of the parameters: "paper", "wide", a `kvfd.Prior`, or a dict that gives each name
            `(low, high)` or `(low, high, "log")`. The default is "paper", or "wide" for a measured curve of your own
            test.
        noise: "gaussian", "uniform", "rayleigh" or "exponential". All have a mean of zero.
        noise_level: The noise's standard deviation, in the curve's unit: newtons, or metres for creep. The defaults
            are the paper's: 1e-7, 0.29e-7, 0.66e-7 and 1e-7 for the four kinds.
        reward: "drn", or one of three others, where e is the residual's RMS over the curve's. "curve" pays
            `-log10(e) / 10`, clipped to 0 to 1. "closeness" pays `1 / (1 + e)`, which is never flat. Neither needs a
            network. "blended" pays the paper's equation 3, `0.012 drn + 0.988 curve`.
        steps: "percent" for steps of 1%, or "whitened" for the steps of `KVFDSearch-v0`, which reach a precise fit.
            Here those grow after a gain in the blended reward, unless `reward` is one that needs no network.
        start: The first guess: "random", "din" for that of the deep initial network (DIN), or `[E0, alpha, tau]`.
        curve: A measured curve in SI units, to fit in place of simulated ones. Episodes draw from an array of several.
        networks: The DIN and the DRN: `Networks`, their file, a `Recipe` to train them by, or a dict of its fields.
            By default they come with the package, or are trained on first use and cached.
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
        reward: str = "drn",
        steps: Steps = "percent",
        start: ArrayLike = "random",
        curve: ArrayLike | None = None,
        networks: "NetworkSource" = None,
    ) -> None:
        episodes = FitEpisodes(
            kvfd_model(test, prior, curve),
            1,
            noise=noise,
            noise_level=noise_level,
            reward=reward,
            steps=steps,
            start=start,
            curve=curve,
            networks=networks,
        )
        super().__init__(episodes, render_mode)


class KVFDFitVectorEnv(FitBatchEnv):
    """Many `KVFDFitEnv`s, stepped as arrays.

    Args:
        num_envs, render_mode, max_episode_steps, autoreset_mode: As in `fitgym.envs.shells.BatchEnv`.
        test, prior, noise, noise_level, reward, steps, start, curve, networks: As in `KVFDFitEnv`.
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
        reward: str = "drn",
        steps: Steps = "percent",
        start: ArrayLike = "random",
        curve: ArrayLike | None = None,
        networks: "NetworkSource" = None,
    ) -> None:
        episodes = FitEpisodes(
            kvfd_model(test, prior, curve),
            num_envs,
            noise=noise,
            noise_level=noise_level,
            reward=reward,
            steps=steps,
            start=start,
            curve=curve,
            networks=networks,
        )
        super().__init__(episodes, render_mode, max_episode_steps, autoreset_mode)
