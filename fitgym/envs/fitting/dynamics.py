"""A fitting env's model for planners."""

from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.envs.fitting.curves import WhiteNoise
from fitgym.envs.fitting.observation import observe, restore
from fitgym.envs.fitting.search import Problem
from fitgym.solvers.bellman.dynamics import Outcomes


@dataclass(frozen=True)
class FitDynamics:
    """States are observations. Samples come from curves of its own, so it knows no episode's truth."""

    problem: Problem
    reward: str
    noise: WhiteNoise

    @property
    def actions(self) -> int:
        return len(self.problem.signs)

    def sample_states(self, count: int, rng: np.random.Generator) -> Floats:
        problem = self.problem
        prior = self.problem.prior
        curves = problem.model.response(prior.sample(count, rng))
        target, residual_ss = problem.basis.split(curves + self.noise.sample(rng, curves.shape))
        return observe(problem, problem.begin(target, residual_ss, prior.sample(count, rng))).astype(np.float64)

    def outcomes(self, states: Floats) -> Outcomes:
        search = restore(self.problem, states)[np.arange(len(states)).repeat(self.actions)]
        moved, rewards = self.problem.step(search, np.tile(np.arange(self.actions), len(states)))
        after = observe(self.problem, moved).astype(np.float64).reshape(len(states), self.actions, -1)
        earned = rewards.earned(self.reward).reshape(len(states), self.actions)
        return Outcomes(after, np.eye(self.actions), earned, np.zeros(earned.shape, dtype=bool))

    def states_of(self, observations: Floats) -> Floats:
        return observations

    def standing_rewards(self, states: Floats) -> Floats:
        """The reward (N,) of a step that ends where each state is."""
        search = restore(self.problem, states)
        return self.problem.standing_rewards(search).earned(self.reward)[:, 0, 0]
