"""How AQP spends its env steps when it learns a model, and which kind of model that is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitgym.agents.aqp.counting import Explorer
from fitgym.agents.aqp.domains import PlanningRecipe
from fitgym.agents.aqp.learning import Learner
from fitgym.agents.aqp.logs import read_log
from fitgym.agents.aqp.planning import OwnFeatures
from fitgym.agents.interface import AnyEnv, observation_shape, spaces_of
from fitgym.agents.judging import warn_unless_better
from fitgym.agents.q_learning.discretisers import Edges, natural_bins
from fitgym.envs.experience import Transitions, experience_of
from fitgym.envs.measures import measure_of

DEFAULT_STEPS = 50_000
MAX_VALUES = 256  # Of an observation.
MAX_ACTIONS = 64  # For continuous states, where each action has a regression of its own.
_FIRST_ROUND = 0.1  # Of the budget, and at most:
_LONGEST_FIRST_ROUND = 5000
_ROUNDS = 9  # After the first. The last is for choosing between policies.
_LAST_ROUND = 1.5  # With fewer steps left than this many rounds', the last one begins.
_LOG_SOLVES = 3


class Gathering:
    """Discrete states are counted by an `explorer`. Any others go to a `learner`, which fits a regression."""

    def __init__(self, env: AnyEnv, rng: np.random.Generator, seeded: bool) -> None:
        observations, self._actions = spaces_of(env, "AQP")
        self.shape = observation_shape(observations, "AQP")
        if np.prod(self.shape) > MAX_VALUES or len(self.shape) > 2:
            kind = "images" if len(self.shape) > 1 else f"{self.shape[0]:,} values"
            raise ValueError(
                f"AQP learns from discrete observations or up to {MAX_VALUES} values, but {env} gives {kind}"
            )
        self.first_action = int(self._actions.start)
        bins = natural_bins(env)
        self.is_discrete = bins is not None and bins.are_exact
        if not self.is_discrete and self._actions.n > MAX_ACTIONS:
            raise ValueError(f"AQP learns a model of up to {MAX_ACTIONS} actions, but {env} has {self._actions.n}")
        self._env = env
        self._rng = rng
        self._env_seed = int(rng.integers(2**31)) if seeded else None
        self.explorer: Explorer | None = None
        self.learner = Learner(int(self._actions.n), self.first_action, measure_of(env).discount, rng)

    def _count(self, gamma: float) -> Explorer:
        if self.explorer is None:
            self.explorer = Explorer(self._env, gamma, int(self._rng.integers(2**31)))
        return self.explorer

    def _looks_discrete(self, steps: Transitions) -> bool:
        """A Box can hold discrete states too, which then come up again and again."""
        return self.is_discrete or (not self.learner.candidates and Edges.placed_by(2, steps.following).are_exact)

    def gather(self, budget: int, recipe: PlanningRecipe, features: OwnFeatures | None) -> Iterator[int]:
        """Take `budget` env steps, and yield how many are done whenever there may be a better policy."""
        done = 0
        learner = self.learner
        if budget and not (self.is_discrete or self.explorer or learner.candidates):
            done = self._collect(min(_FIRST_ROUND * budget, _LONGEST_FIRST_ROUND), budget, disturb=True)
            if self._looks_discrete(learner.steps):
                self._count(recipe.gamma).remember(learner.steps)
        if budget and (self.is_discrete or self.explorer):
            explorer = self._count(recipe.gamma)
            before = explorer.num_timesteps
            explorer.learn(max(budget - done, 0), lambda done, total: None)
            yield done + explorer.num_timesteps - before
            return
        while done < budget:
            is_last = budget - done < _LAST_ROUND * budget / (_ROUNDS + 1)
            if learner.has_signal or is_last:
                learner.solve(recipe, features)
                yield done
            if is_last:
                done += self._choose(budget - done)
            else:
                done += self._collect(budget / (_ROUNDS + 1), budget - done, disturb=True)
        if budget and not learner.candidates:
            learner.solve(recipe, features)
        if learner.candidates:
            yield done
            warn_unless_better("AQP", learner.candidates[0].returns, learner.random_returns)

    def _collect(self, steps: float, most_steps: int, disturb: bool) -> int:
        seed = self._env_seed
        self._env_seed = None
        return self.learner.collect(experience_of(self._env), seed, max(int(steps), 1), most_steps, disturb)

    def _choose(self, steps: int) -> int:
        """Play whichever policy leads, an episode at a time, so that one that fools the model loses its place."""
        done = 0
        while done < steps:
            done += self._collect(1, steps - done, disturb=False)
            self.learner.rank()
        return done

    def take_log(self, source: Any, recipe: PlanningRecipe, features: OwnFeatures | None) -> None:
        log = read_log(source, self._actions)
        if log.steps.observations.shape[1:] != self.shape:
            raise ValueError(f"the log's observations have shape {log.steps.observations.shape[1:]}, not {self.shape}")
        if self.explorer or self._looks_discrete(log.steps):
            self._count(recipe.gamma).remember(log.steps)
            return
        self.learner.remember(log.steps, log.starts, log.time_limit)
        for _ in range(_LOG_SOLVES):
            self.learner.solve(recipe, features)
        warn_unless_better("AQP", [self.learner.candidates[0].simulated], [self.learner.simulated_random_return()])
