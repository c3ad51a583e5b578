"""Scoring an agent on episodes that are the same for every agent."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgym.common.arrays import Floats, check_choice, check_count
from fitgym.envs.experience import as_rows
from fitgym.envs.fitting.episodes import BOX_ERROR, FitEpisodes
from fitgym.envs.grid_world import GridEpisodes
from fitgym.envs.measures import RETURN, Measure, declared, measure_of
from fitgym.experiments.building import build, learn
from fitgym.experiments.controls import LevenbergMarquardt
from fitgym.experiments.entrants import AgentSource, entrant_for
from fitgym.experiments.playing import FIRST_SEEDS, Played, Policy, Predictor, VectorEnv, play, play_from
from fitgym.experiments.tasks import Task
from fitgym.solvers.bellman import evaluate

MAX_EPISODES = 100_000
_MOST_OBSERVATIONS = 100_000
_SCORED_GOALS = 8


@dataclass(frozen=True)
class Scores:
    measure: Measure
    pooled: dict[str, float]
    """The task's measure first, and then the return and any others."""
    by_episode: dict[str, Floats]
    """For each score that depends on the episodes' luck."""


def score(
    task: Task | str, policy: Policy | AgentSource, episodes: int = 100, *, split: str = "test", seed: int = 0
) -> dict[str, float]:
    """Score a policy on episodes that are the same for every agent.

    Args:
        task: A Gymnasium id, or `Task.checked(id, settings)` for an env with settings.
        policy: Anything with a `predict`. A class, "module:Class", "file.py:Class" or the name of one of fitgym's
            agents is first built and trained, as in a comparison.
        episodes: How many to play.
        split: Which episodes: "validation" for tuning, or "test" for reporting.
        seed: Seeds an agent that is built here.

    Returns:
        Scores by name: first the env's own measure, and then the mean return and any others.
    """
    check_choice("split", split, FIRST_SEEDS)
    check_count("episodes", episodes, 1, MAX_EPISODES)
    if isinstance(task, str):
        task = Task.checked(task)
    if isinstance(policy, str | type):
        trained = build(entrant_for(policy), task, seed, {})
        learn(trained, None, None)
        return assess(task, trained.agent, episodes, split).pooled
    return assess(task, policy, episodes, split).pooled


def beside_random(scores: dict[str, float], control: dict[str, float]) -> str:
    names = [name for name in control if name in scores]
    return ", ".join(f"{n.replace('_', ' ')} {scores[n]:.4g} (random policy: {control[n]:.4g})" for n in names)


def assess(task: Task, policy: Policy, episodes: int, split: str) -> Scores:
    with closing(task.make_vec(episodes, capped=True)) as envs:
        measure = measure_of(envs)
        batch = declared(envs, "episodes", None)
        if isinstance(policy, LevenbergMarquardt):
            by_episode = _least_squares_errors(task, envs, policy, split)
            return Scores(measure, _pooled(by_episode, measure), by_episode)
        runs = _play_all(task, envs, policy, FIRST_SEEDS[split])
        by_episode = {measure.name: np.concatenate([each.measures for each in runs])}
        by_episode[RETURN.name] = np.concatenate([each.returns for each in runs])
        if measure != BOX_ERROR and isinstance(batch, FitEpisodes) and "true_theta" in runs[0].last_info:
            theta, truth = (np.concatenate([each.last_info[name] for each in runs]) for name in ("theta", "true_theta"))
            by_episode |= _box_errors(batch, theta, truth)
        pooled = _pooled(by_episode, measure)
        if isinstance(batch, GridEpisodes) and batch.has_share and _is_memoryless(policy, envs, runs[0]):
            pooled["share_of_optimum"] = share_of_optimum(batch, policy)
            by_episode.pop("share_of_optimum", None)
        return Scores(measure, pooled, by_episode)


def first_actions(task: Task, policy: Policy) -> list[int]:
    """What the policy does in the first test episode."""
    with closing(task.make_vec(1, capped=True)) as envs:
        return _play_all(task, envs, policy, FIRST_SEEDS["test"])[0].first_actions


def _pooled(by_episode: dict[str, Floats], measure: Measure) -> dict[str, float]:
    return {name: measure_named(name, measure).pooled(values) for name, values in by_episode.items()}


def measure_named(name: str, own: Measure) -> Measure:
    """How a score of this name is pooled and ranked, on a task whose measure is `own`."""
    return next((measure for measure in (own, BOX_ERROR) if measure.name == name), Measure(name))


def _play_all(task: Task, envs: VectorEnv, policy: Policy, first_seed: int) -> list[Played]:
    """All episodes at once, or one after another for a policy that takes single observations only."""
    observations = envs.reset(seed=first_seed)[0]
    if Predictor(policy, envs.single_action_space).takes_batches(as_rows(observations)):
        return [play_from(observations, envs, policy)]
    with closing(task.make_vec(1, capped=True)) as one:
        return [play(one, policy, seed=first_seed + number, batched=False) for number in range(envs.num_envs)]


def _box_errors(batch: FitEpisodes, theta: Floats, truth: Floats) -> dict[str, Floats]:
    """Empty where different parameters give one curve, since the distance to one of them says nothing."""
    model = batch.model
    if model.has_twins:
        return {}
    offsets = model.prior.to_unit(model.params(theta)) - model.prior.to_unit(model.params(truth))
    return {BOX_ERROR.name: np.sqrt(np.mean(offsets**2, axis=1))}


def _least_squares_errors(task: Task, envs: Any, control: LevenbergMarquardt, split: str) -> dict[str, Floats]:
    truth = envs.reset(seed=FIRST_SEEDS[split])[1]["true_theta"]
    errors = []
    theta = []
    for batch in batches_of(envs):
        params = control.fit(batch, task.step_limit)
        errors.append(batch.errors(params, batch.problem.basis.codes(params)))
        theta.append(batch.model.theta(params))
    return {batch.measure.name: np.concatenate(errors)} | _box_errors(batch, np.concatenate(theta), truth)


def batches_of(envs: Any) -> list[Any]:
    """The episodes of a native vector env, or those of each env in a loop."""
    return [each.unwrapped.episodes for each in getattr(envs.unwrapped, "envs", [envs])]


def _is_memoryless(policy: Policy, envs: VectorEnv, played: Played) -> bool:
    """Whether its actions follow from the observation alone: it repeats them out of order, with no history."""
    if getattr(policy, "is_memoryless", False):
        return True
    if played.has_state or not played.choices:
        return False
    predict = Predictor(policy, envs.single_action_space)
    for observations, actions in reversed(played.choices):
        if not np.array_equal(predict(observations, None, np.ones(len(actions), dtype=bool))[0], actions):
            return False
    return True


def share_of_optimum(batch: GridEpisodes, policy: Policy) -> float:
    """A memoryless policy's exact discounted value from the env's starts, over the optimal policy's."""
    grid = batch.grid
    rng = np.random.default_rng(FIRST_SEEDS["test"])
    predict = Predictor(policy, batch.action_space)
    candidates = grid.positions[np.arange(len(grid.positions)) != grid.start]
    value = optimum = 0.0
    for goal in [None] if grid.goal_kind == "fixed" else rng.choice(candidates, _SCORED_GOALS):
        mdp = grid.mdp(goal)
        states = grid.states(goal)
        # Repeated draws measure what chance or observation noise does to the choice of action.
        draws = max(1, _MOST_OBSERVATIONS // len(states))
        seen = grid.observations_of(states) + batch.noise * rng.standard_normal((draws, len(states), 4))
        rows = seen.clip(0, 1).astype(np.float32).reshape(-1, 4)
        actions, _ = predict(rows, None, np.ones(len(rows), dtype=bool))
        probabilities = np.eye(mdp.actions)[actions].reshape(draws, len(states), -1).mean(axis=0)
        value += grid.mean_over_starts(evaluate(mdp, probabilities, grid.gamma), goal)
        optimum += grid.optimal_value(goal)
    return value / optimum
