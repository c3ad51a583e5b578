"""`CurveFit-v0`."""

from collections.abc import Callable
from typing import Any, ClassVar

from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from fitgym.common.arrays import check_count
from fitgym.envs.fitting.episodes import FitEpisodes
from fitgym.envs.fitting.examples import EXAMPLES, find_function
from fitgym.envs.shells import MAX_ENVS, BatchEnv, SingleEnv, check_settings, keywords_of
from fitgym.solvers.fitting.function import Function
from fitgym.solvers.fitting.function_model import FunctionModel
from fitgym.solvers.fitting.model import CurveModel

_NOISE_SHARE = 0.02
ModelMaker = Callable[..., tuple[CurveModel, float | None]]
"""From an env's own settings and its `curve`, the model and the default level of noise."""


def _function_model(
    curve: ArrayLike | None,
    /,
    function: Function | str = "damped-sinusoid",
    x: ArrayLike | None = None,
    bounds: Any = None,
) -> tuple[CurveModel, float]:
    example = EXAMPLES.get(function) if isinstance(function, str) else None
    if example is not None:
        x, bounds = example.x if x is None else x, example.bounds if bounds is None else bounds
    if x is None or bounds is None:
        raise ValueError("a function needs its sample points and its bounds, as in x=[...], bounds=(lows, highs)")
    found = find_function(function) if isinstance(function, str) else function
    model = FunctionModel(found, x, bounds, str(function) if example else None)
    return model, _NOISE_SHARE * model.typical_size


class CurveFitEnv(SingleEnv[FitEpisodes]):
    """Find the k parameters of a function `f(x, *params)` behind a noisy curve.

    ## Actions
    `Discrete(2**k)`, for k from 1 to 10. Action `a` raises parameter `i` by 1% of its range if bit `i` of `a` is set,
    and lowers it otherwise. A log-uniform parameter moves by 1% of the range of its log. Parameters stop at the bounds.

    ## Observations
    A float32 vector that holds nothing of the truth:

    | Size | Meaning |
    | --- | --- |
    | k | The current parameters, with the bounds at -1 and 1 |
    | 16 to 128 | The shape of the residual, along the directions that the function's curves span |
    | 1 | The log of the residual's size along those directions, relative to the current curve |
    | 1 | The same for the rest of the residual, which is noise |
    | 1 | With whitened steps only: the same for the step length |

    ## Reward
    The DRN's output for the action taken, from 0 to 1: its estimate of how close the new parameters
    are to the truth. If different parameters give one curve, as when peaks can swap, there is no one truth to
    be close to. The env finds that out by itself, and then pays the closeness of the curves, with no network.

    ## Start and end
    The truth and the start are drawn independently from the bounds. Episodes never terminate, since
    rewards are positive and an agent would learn to stall. They are truncated after 300 steps.

    ## Measure
    `info["curve_error"]`: the RMS difference between the current curve and the true one without its noise, over a
    typical curve's RMS. `info` also holds `theta` and `true_theta`. A measured curve has no truth, and is judged by
    `info["return"]`.

    ## Arguments
    - `function`: a function, "file.py:name", "module:name", or a built-in one. The easy ones are "decay" and
      "logistic", the medium "lorentzian" and "damped-sinusoid", and the hard "two-tones" and "three-peaks".
    - `x`: the sample points.
    - `bounds`: `(lows, highs)`, a dict of pairs by name, or a `Prior`.
    - `noise`: "gaussian", "uniform", "rayleigh" or "exponential".
    - `noise_level`: its standard deviation; by default 2% of a typical curve's RMS.
    - `reward`: "drn", "blended" (the DQMP paper's equation 3), "curve" or "closeness".
    - `steps`: "percent", or "whitened" for adaptive steps along the axes of the local Jacobian.
    - `start`: "random", "din" or the parameters.
    - `curve`: a measured curve, or several for episodes to draw from.
    - `networks`: `Networks`, their file, a `Recipe` or a dict of its fields; by default trained once and cached.

    `reset(options=...)` takes `start`, `curve` and `true_theta` for one episode.
    """

    make_model: ClassVar[ModelMaker] = _function_model
    fixed_settings: ClassVar[dict[str, Any]] = {}
    rewards_states = True
    """The reward says how good the new state is, so learners do better on its differences."""

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(_episodes(type(self), 1, settings), render_mode)


class CurveFitVectorEnv(BatchEnv[FitEpisodes]):
    """Many `CurveFitEnv`s, stepped as arrays."""

    single: ClassVar[type[CurveFitEnv]] = CurveFitEnv
    rewards_states = True

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        check_count("num_envs", num_envs, 1, MAX_ENVS)
        super().__init__(_episodes(self.single, num_envs, settings), render_mode, max_episode_steps, autoreset_mode)
        self.episodes.keeps_paths |= render_mode is not None


def _episodes(env: type[CurveFitEnv], count: int, settings: dict[str, Any]) -> FitEpisodes:
    own = keywords_of(env.make_model)
    shared = [name for name in keywords_of(FitEpisodes) if name not in env.fixed_settings]
    check_settings(env.__name__.replace("Env", "-v0"), settings, [*own, *shared])
    model, noise_level = env.make_model(settings.get("curve"), **{n: settings.pop(n) for n in own if n in settings})
    if settings.get("noise_level") is None:
        settings["noise_level"] = noise_level
    return FitEpisodes(model, count, **settings, **env.fixed_settings)
