"""AQP on a model that it learns: collect experience, fit a model, solve it, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from fitgym.agents.aqp.domains import PlanningRecipe, regression_domain
from fitgym.agents.aqp.planning import OwnFeatures, Plan, plan, simulated_return
from fitgym.agents.aqp.regression import RegressionModel
from fitgym.common.arrays import Floats, Ints
from fitgym.common.errors import SolveError
from fitgym.envs.experience import Experience, Observations, Transitions
from fitgym.envs.measures import LONGEST_EPISODE
from fitgym.solvers.bellman import Outcomes

_LONGEST_HOLDS = (1, 30, 4, 30, 12)  # Episode by episode. Held actions go further than random ones.
_DISTURBED = 0.5  # The share of a policy's episodes in which it is interrupted by held random actions.
_INTERRUPTIONS = 0.02  # A step's chance of beginning one.
_LONGEST_INTERRUPTION = 6
_USUAL_HORIZON = 500  # Of simulated episodes, until the env's time limit has been met.
_KEPT_POLICIES = 3
_TRUST = 4  # The simulated return counts as this many real episodes.

Policy = Callable[[Observations], Ints]


@dataclass(eq=False)
class CandidatePlan:
    """A value function, with its policy's return in the latest model and in real episodes."""

    plan: Plan
    simulated: float
    returns: list[float] = field(default_factory=list)

    @property
    def merit(self) -> float:
        return (_TRUST * self.simulated + sum(self.returns)) / (_TRUST + len(self.returns))


class Learner:
    """Everything that was seen so far, the model fitted to it, and the best value functions."""

    def __init__(self, actions: int, first_action: int, discount: float, rng: np.random.Generator) -> None:
        self._actions = actions
        self._first_action = first_action
        self._discount = discount
        self._rng = rng
        self._steps: list[Transitions] = []
        self._starts: list[Observations] = []
        self._time_limit = 0
        self._episodes = 0
        self.random_returns: list[float] = []
        self.candidates: list[CandidatePlan] = []
        self.simulator_calls = 0

    @property
    def steps(self) -> Transitions:
        self._steps = [Transitions.joined(self._steps)]
        return self._steps[0]

    @property
    def has_signal(self) -> bool:
        """Whether anything seen so far tells one policy from another."""
        return bool(self.steps.terminated.any() or np.ptp(self.steps.rewards) > 0)

    def remember(self, steps: Transitions, starts: Observations, time_limit: int = 0) -> None:
        self._steps.append(steps)
        self._starts.append(starts)
        self._time_limit = max(self._time_limit, time_limit)

    def collect(self, experience: Experience, seed: int | None, steps: int, most_steps: int, disturb: bool) -> int:
        """Play whole episodes of the best policy, or of random actions, until `steps` are made. Returns how many."""
        rng = self._rng
        count = experience.count
        best = self.candidates[0] if self.candidates else None
        observations = experience.start(seed)
        starts = [observations]
        longest_hold = np.array([self._next_hold(best, disturb) for _ in range(count)])
        held_action, held_for, ages = np.zeros((3, count), np.int64)
        totals = np.zeros(count)
        awaited = np.ones(count, dtype=bool)
        log = []
        made = 0
        while made < most_steps and awaited.any():
            beginning = (held_for == 0) & (longest_hold > 0)
            if best is not None:
                beginning &= rng.random(count) < _INTERRUPTIONS
            if beginning.any():
                held_action[beginning] = rng.integers(self._actions, size=beginning.sum())
                held_for[beginning] = rng.integers(1, longest_hold[beginning] + 1)
            actions = held_action.copy()
            if best is not None and not held_for.all():
                actions = np.where(held_for > 0, actions, best.plan.act(observations))
            held_for = np.maximum(held_for - 1, 0)
            step = experience.step(actions + self._first_action)
            log.append((observations, actions, step.rewards, step.following, step.terminated, step.idle))
            made += count - int(step.idle.sum())
            totals += step.rewards * self._discount**ages
            ages += ~step.idle
            if step.idle.any():
                starts.append(step.current[step.idle])
            for env in np.flatnonzero(step.ended | (ages == LONGEST_EPISODE)):
                if awaited[env] and longest_hold[env] == (best is None):
                    (self.random_returns if best is None else best.returns).append(float(totals[env]))
                if not step.terminated[env]:
                    self._time_limit = max(self._time_limit, int(ages[env]))
                awaited[env] = made < steps and step.ended[env]
                if step.current is not step.following:
                    starts.append(step.current[[env]])
                longest_hold[env] = self._next_hold(best, disturb)
                totals[env] = ages[env] = held_for[env] = 0
            observations = step.current
        self.remember(Transitions.of_steps(log), np.concatenate(starts))
        return made

    def _next_hold(self, best: CandidatePlan | None, disturb: bool) -> int:
        """The longest that the next episode holds a random action. At 0 it takes none."""
        self._episodes += 1
        if best is None:
            return _LONGEST_HOLDS[(self._episodes - 1) % len(_LONGEST_HOLDS)]
        return _LONGEST_INTERRUPTION if disturb and self._rng.random() < _DISTURBED else 0

    def solve(self, recipe: PlanningRecipe, features: OwnFeatures | None) -> None:
        """Fit a new model, and rank the kept value functions and new ones in it, all from the same starts."""
        model = RegressionModel.fit(self.steps, np.concatenate(self._starts), self._actions, self._rng)
        domain = replace(
            regression_domain(model), recipe=recipe, horizon=self._time_limit or _USUAL_HORIZON, discount=self._discount
        )
        episode_seed = int(self._rng.integers(2**32))
        for candidate in self.candidates:
            candidate.plan = candidate.plan.in_domain(domain)
            candidate.simulated, _, calls = simulated_return(domain, candidate.plan.action_values, episode_seed)
            self.simulator_calls += calls
        try:
            fresh = plan(domain, features, True, self._rng, episode_seed)
        except SolveError as error:
            if error.status == "timed-out" or not self.candidates:
                raise
        else:
            self.simulator_calls += fresh.simulator_calls
            self.candidates.append(CandidatePlan(fresh, fresh.score))
        self.rank()

    def rank(self) -> None:
        self.candidates = sorted(self.candidates, key=lambda candidate: -candidate.merit)[:_KEPT_POLICIES]

    def simulated_random_return(self) -> float:
        def no_preference(outcomes: Outcomes) -> Floats:
            return self._rng.random(outcomes.rewards.shape)

        features = self.candidates[0].plan.features
        assert features is not None
        return simulated_return(features.domain, no_preference, 0)[0]
