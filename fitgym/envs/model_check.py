"""Whether a model reproduces an env's own steps."""

from contextlib import suppress
from typing import Any

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.envs.copies import CopyError, copies_of
from fitgym.envs.experience import AnyEnv, Transitions, experience_of
from fitgym.solvers.bellman import Dynamics

_STEPS = 200
_FEWEST_STEPS = 25  # Of each env of a vector env.
_MOST_CHECKED = 2000
_SEED = 3_000_000  # Of no validation or test episode.
_CLOSE = 1e-3  # Of the step that a value makes, beside float32's rounding.
_SMALL_REWARD = 1e-2  # Smaller rewards are compared as if they had this size.
_ROUNDING = 2e-5
_IMPOSSIBLE = 1e-12  # A probability.
_UNLIKELY = 5.0  # Standard deviations.
_LEAST_SURPRISE = 1e-6  # In nats. It allows for rounding where the model is deterministic.


def first_difference(model: Dynamics, env: AnyEnv, spaces: tuple[Any, Any]) -> tuple[str | None, int]:
    """How the env's steps differ from the model's, if they do, and how many steps that took.

    The steps are random, and taken in a copy of the env if one can be made.
    """
    observations, actions = spaces
    if actions.n != model.actions:
        return f"it has {actions.n} actions, not {model.actions}", 0
    with suppress(CopyError):
        env = copies_of(env, 1, muted=True)[0]
        for each in getattr(env.unwrapped, "envs", [env]):
            _make_quiet(each.unwrapped)
    steps = _random_steps(env, int(actions.start), model.actions)
    try:
        return _compare(model, steps, getattr(observations, "start", 0)), len(steps)
    except (ValueError, IndexError, TypeError) as error:
        return f"its observations are not the model's states ({error})", len(steps)


def _make_quiet(env: Any) -> None:
    """A copy should open no window. And a model is of the true states, so fitgym's envs leave out their noise."""
    if env.render_mode == "human":
        env.render_mode = None
    if hasattr(getattr(env, "episodes", None), "remove_noise"):
        env.episodes.remove_noise()


def _random_steps(env: AnyEnv, first_action: int, actions: int) -> Transitions:
    rng = np.random.default_rng(0)
    experience = experience_of(env)
    observations = experience.start(_SEED)
    log = []
    for chosen in rng.integers(actions, size=(max(_STEPS // experience.count, _FEWEST_STEPS), experience.count)):
        step = experience.step(chosen + first_action)
        log.append((observations, chosen, step.rewards, step.following, step.terminated, step.idle))
        observations = step.current
    return Transitions.of_steps(log)


def _compare(model: Dynamics, steps: Transitions, first_state: Any) -> str | None:
    steps = steps[np.arange(0, len(steps), -(-len(steps) * model.actions // (4 * _MOST_CHECKED)))]
    rows = np.arange(len(steps))
    before, after = (
        np.asarray(each, np.float64).reshape(len(steps), -1) - first_state
        for each in (steps.observations, steps.following)
    )
    size = _observed(model, model.sample_states(1, np.random.default_rng(0))).shape[1]
    if before.shape[1] != size:
        return f"its observations have {before.shape[1]} values, not {size}"
    outcomes = model.outcomes(model.states_of(before))
    count, branches, _ = outcomes.states.shape
    probabilities = np.broadcast_to(outcomes.probabilities, (count, model.actions, branches))[rows, steps.actions]
    predicted = _observed(model, outcomes.states.reshape(count * branches, -1)).reshape(count, branches, -1)
    allowed = _CLOSE * np.abs(after - before) + _ROUNDING * (1 + np.abs(after))
    arrives = (np.abs(predicted - after[:, None]) <= allowed[:, None]).all(axis=2)
    # A table does not say where an episode ends.
    matches = (arrives | steps.terminated[:, None]) & (outcomes.terminated == steps.terminated[:, None])
    likelihood = (probabilities * matches).sum(axis=1)
    if (likelihood <= _IMPOSSIBLE).any():
        return "a step leads where the model's cannot"

    # Each outcome may be possible, and yet the rare ones come up far too often.
    surprise = -np.log(np.maximum(probabilities, _IMPOSSIBLE))
    expected = (probabilities * surprise).sum(axis=1)
    variance = (probabilities * (surprise - expected[:, None]) ** 2).sum()
    if (-np.log(likelihood) - expected).sum() > _UNLIKELY * np.sqrt(variance) + _LEAST_SURPRISE:
        return "its steps lead elsewhere more often than the model's"

    possible = outcomes.possible_rewards(steps.actions, matches & (probabilities > 0))
    if not (np.abs(possible - steps.rewards[:, None]) <= _CLOSE * (_SMALL_REWARD + np.abs(possible))).any(axis=1).all():
        return "its rewards are not the model's"
    return None


def _observed(model: Any, states: Any) -> Floats:
    return np.asarray(model.observations_of(states) if hasattr(model, "observations_of") else states, np.float64)
