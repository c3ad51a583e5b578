"""`CurveFit-v0`."""

from typing import TYPE_CHECKING, Any

from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from fitgym.envs.fitting.episodes import FitBatchEnv, FitEpisodes
from fitgym.envs.fitting.examples import EXAMPLES, find_function
from fitgym.envs.fitting.search import Steps
from fitgym.envs.shells import SingleEnv
from fitgym.solvers.fitting.function import Function
from fitgym.solvers.fitting.function_model import FunctionModel

if TYPE_CHECKING:
    from fitgym.networks.store import NetworkSource  # Importing it loads torch.

_NOISE_SHARE = 0.02


def _function_model(function: Function | str, x: ArrayLike | None, bounds: Any) -> FunctionModel:
    example = EXAMPLES.get(function) if isinstance(function, str) else None
    if example is not None:
        x = example.x if x is None else x
        bounds = example.bounds if bounds is None else bounds
    if x is None or bounds is None:
        raise ValueError("a function needs its sample points and its bounds, as in x=[...], bounds=(lows, highs)")
    found = find_function(function) if isinstance(function, str) else function
    return FunctionModel(found, x, bounds, str(function) if example else None)


class CurveFitEnv(SingleEnv[FitEpisodes]):
    """`CurveFit-v0`: find the k parameters of a function `f(x, *params)` from one noisy curve.

    This is `KVFDFit-v0` for any function. Each episode draws true parameters, computes their curve, and adds noise.

    | | |
    | --- | --- |
    | Actions | `Discrete(2**k)`, for k up to 10. Bit `i` raises parameter `i` if it is set, and otherwise lowers it. |
    | Reward | From 0 to 1: how close to the truth the deep reward network (DRN) thinks the new guess is |
    | Start | The truth and the first guess are drawn independently from the bounds |
    | End | Truncated after 300 steps |
    | Judged by | `info["curve_error"]`: the RMS distance from the true curve, over a typical curve's RMS |

    A step is 1% of a parameter's range, or of the range of its log if it is log-uniform. Parameters stop at the bounds.
    `info` also holds `theta` and `true_theta`. A measured curve has no truth, and is judged by `info["return"]`.

    | Level | Built-in functions, with their k | What makes it hard |
    | --- | --- | --- |
    | Easy | "decay" (3), "logistic" (3) | Nothing: there is one optimum |
    | Medium | "lorentzian" (4), "damped-sinusoid" (4) | Local optima |
    | Hard | "two-tones" (6), "three-peaks" (9) | More of them, and parts that can swap |

    Where two peaks can swap, different parameters give one curve, and none of those *twins* is the truth. The env
    looks for twins by fitting clean curves from other starts. If it finds any, or cannot tell, the "closeness" reward
    takes the DRN's place, and scores have no box error. It does not find twins that lie only on the bounds, such as
    phases of plus and minus pi.

    The observation is a float32 vector that holds nothing of the truth. The residual is the guess's curve less the
    noisy one. It is shown along as many basic shapes as the function's curves span, up to 128. If they span more, the
    "curve" reward sees only those.

    | Size | Meaning |
    | --- | --- |
    | k | The guess, with the bounds at -1 and 1 |
    | 16 to 128 | The residual along the shapes, as a unit vector |
    | 1 | The log of its length, over that of the guess's curve |
    | 1 | The same for the rest of the residual, which is noise |
    | 1 | With whitened steps only: the same for the length of a step |

    To set up one episode, give `reset` any of `start`, `curve` and `true_theta` as options.

    Args:
        render_mode: "rgb_array" for `render()` to draw the curves, and the path of the guess.
        function: A function, "file.py:name" or "module:name". Or a built-in one, which brings its `x` and `bounds`.
        x: From 8 to 20,000 sample points, or `(m, points)` for m variables.
        bounds: `(lows, highs)`, a dict that gives each name `(low, high)` or `(low, high, "log")`, or a `kvfd.Prior`.
            The function must be defined throughout.
        noise: "gaussian", "uniform", "rayleigh" or "exponential". All have a mean of zero.
        noise_level: The noise's standard deviation, in the curve's unit. By default 2% of a typical curve's RMS.
        reward: "drn", "blended", "curve" or "closeness", as in `KVFDFit-v0`.
        steps: "percent", or "whitened" for the steps of `KVFDSearch-v0`, which reach a precise fit.
        start: The first guess: "random", "din" for that of the deep initial network (DIN), or the parameters.
        curve: A measured curve, to fit in place of simulated ones. Episodes draw from an array of several.
        networks: The DIN and the DRN: `Networks`, their file, a `Recipe` to train them by, or a dict of its fields.
            By default they train on first use. They are cached by what the function computes at 2,048 points, so a
            change in its code or its globals trains new ones.
    """

    rewards_states = True
    """The reward says how good the new state is, so learners do better on its differences."""

    def __init__(
        self,
        render_mode: str | None = None,
        *,
        function: Function | str = "damped-sinusoid",
        x: ArrayLike | None = None,
        bounds: Any = None,
        noise: str = "gaussian",
        noise_level: float | None = None,
        reward: str = "drn",
        steps: Steps = "percent",
        start: ArrayLike = "random",
        curve: ArrayLike | None = None,
        networks: "NetworkSource" = None,
    ) -> None:
        model = _function_model(function, x, bounds)
        episodes = FitEpisodes(
            model,
            1,
            noise=noise,
            noise_level=_NOISE_SHARE * model.typical_size if noise_level is None else noise_level,
            reward=reward,
            steps=steps,
            start=start,
            curve=curve,
            networks=networks,
        )
        super().__init__(episodes, render_mode)


class CurveFitVectorEnv(FitBatchEnv):
    """Many `CurveFitEnv`s, stepped as arrays.

    Args:
        num_envs, render_mode, max_episode_steps, autoreset_mode: As in `fitgym.envs.shells.BatchEnv`.
        function, x, bounds, noise, noise_level, reward, steps, start, curve, networks: As in `CurveFitEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        *,
        function: Function | str = "damped-sinusoid",
        x: ArrayLike | None = None,
        bounds: Any = None,
        noise: str = "gaussian",
        noise_level: float | None = None,
        reward: str = "drn",
        steps: Steps = "percent",
        start: ArrayLike = "random",
        curve: ArrayLike | None = None,
        networks: "NetworkSource" = None,
    ) -> None:
        model = _function_model(function, x, bounds)
        episodes = FitEpisodes(
            model,
            num_envs,
            noise=noise,
            noise_level=_NOISE_SHARE * model.typical_size if noise_level is None else noise_level,
            reward=reward,
            steps=steps,
            start=start,
            curve=curve,
            networks=networks,
        )
        super().__init__(episodes, render_mode, max_episode_steps, autoreset_mode)
