"""A model of continuous states, fitted to transitions by ridge regression on random cosines."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg
from scipy.special import expit

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.envs.experience import Transitions
from fitgym.solvers.bellman import Outcomes

_COSINES = 300
_WAVE_NUMBERS = (0.3, 0.6, 1.2)  # In inverse deviations of the state. Each cosine has one of these.
_AXES_PER_COSINE = 3  # On average. A change seldom depends on every value at once.
_RIDGES = 10.0 ** np.arange(-8, 2)  # Each output takes the one that generalises best.
_MOST_FITTED = 12_000
_ENDING_COSINES = 100
_MOST_CONTINUING = 3000  # Examples of going on, for the chance of termination.
_ENDING_RIDGE = 1e-4
_SURELY_GOES_ON = -2  # The log odds of termination below which a step is far from the boundary.
_NEWTON_STEPS = 30
_SHORTEST_STEP = 1e-9  # In log odds.
_LEAST_GAIN = 1e-2  # In log-likelihood, for a Newton step to be worth taking.
_LEAST_CURVATURE = 1e-9  # An example with less adds nothing to the Hessian.
_MOST_PRODUCTS = 12  # With more values than this, only their squares are features, and not all their products.
_MARGIN = 0.1  # How far past the range that was seen a prediction may go, as a share of it.
_INVARIANT = 1e-8  # The variance below which a polynomial of the standardised state counts as constant.
_JUMP = 4.0  # Times the error that nine steps in ten stay below.
_LEAST_JUMP = 1e-3  # In deviations of the change, for an output that is fitted almost exactly.
_HITS_ON_A_WALL = 3
_KEPT_STATES = 4000
_CELLS_PER_DEVIATION = 2


def sparseness(states: Floats, rng: np.random.Generator) -> Floats:
    """Chances (N,) that favour the states in rarely visited places."""
    spread = states.std(axis=0)
    cells = np.floor(states * (_CELLS_PER_DEVIATION / np.where(spread > 0, spread, 1))).astype(np.int64)
    _, cell, visits = np.unique(cells @ rng.integers(2**40, size=cells.shape[1]), False, True, True)
    weights = visits[cell] ** -0.5
    probabilities: Floats = weights / weights.sum()
    return probabilities


@dataclass(frozen=True, eq=False)
class RegressionModel:
    """Predicts each action's mean change of state, its reward, and the chance that the episode terminates."""

    centre: Floats
    spread: Floats
    low: Floats
    high: Floats
    waves: Floats
    """(d + 1, cosines): the wave vectors, and then the phases."""
    changes: Floats
    """(features, A, d + 1): for the change of state, and then the reward of going on."""
    endings: Floats
    """(ending features + A, 2), on the next state: for the log odds of termination, and then its reward."""
    states: Floats
    """Some that were visited, spread evenly."""
    starts: Floats
    """Where episodes began."""
    reward_range: Floats
    invariants: Floats
    """(m, d + 1, d + 1): quadratic forms of `[1, standardised state]` that were zero in every state seen."""

    @property
    def actions(self) -> int:
        return int(self.changes.shape[1])

    def states_of(self, observations: Floats) -> Floats:
        return observations

    def sample_states(self, count: int, rng: np.random.Generator) -> Floats:
        return self.states[rng.integers(len(self.states), size=count)]

    def sample_starts(self, count: int, rng: np.random.Generator) -> Floats:
        return self.starts[np.resize(rng.permutation(len(self.starts)), count)]

    def made_possible(self, states: Floats) -> Floats:
        """States brought back near the range that was seen, and to any surface, such as a sine's and cosine's circle.

        Off that surface the regression is fiction, which a planner would exploit.
        """
        states = np.minimum(np.maximum(states, self.low), self.high)
        for form in self.invariants:
            scaled = (states - self.centre) / self.spread
            half_gradient = scaled @ form[1:, 1:] + form[0, 1:]
            excess = np.vecdot(scaled, half_gradient + form[0, 1:]) + form[0, 0]
            steps = excess / (2 * np.vecdot(half_gradient, half_gradient) + 1e-2 + np.abs(excess) / 2)
            states -= steps[:, None] * half_gradient * self.spread
        return states

    def outcomes(self, states: Floats) -> Outcomes:
        """One branch for each action, and a last one that ends the episode."""
        count, size = states.shape
        actions = self.actions
        features = _features((states - self.centre) / self.spread, self.waves)
        predicted = (features @ self.changes.reshape(len(self.changes), -1)).reshape(count, actions, -1)
        after = np.zeros((count, actions + 1, size))
        after[:, :actions] = self.made_possible((states[:, None] + predicted[..., :size]).reshape(-1, size)).reshape(
            count, actions, size
        )
        scaled = (after[:, :actions].reshape(-1, size) - self.centre) / self.spread
        ending = (_ending_features(scaled, self.waves) @ self.endings[:-actions]).reshape(count, actions, 2)
        ending += self.endings[-actions:]
        ends = expit(ending[..., 0])
        rewards = np.clip((1 - ends) * predicted[..., size] + ends * ending[..., 1], *self.reward_range)
        probabilities = np.concatenate([np.eye(actions) * (1 - ends[..., None]), ends[..., None]], axis=2)
        terminated = np.broadcast_to(np.arange(actions + 1) == actions, (count, actions + 1))
        return Outcomes(after, probabilities, rewards, terminated)

    @classmethod
    def fit(cls, steps: Transitions, starts: Floats, actions: int, rng: np.random.Generator) -> RegressionModel:
        before, after = (
            each.reshape(len(steps), -1).astype(np.float64) for each in (steps.observations, steps.following)
        )
        probabilities = sparseness(before, rng)
        visited = before[rng.choice(len(before), _KEPT_STATES, p=probabilities)]
        centre = visited.mean(axis=0)
        spread = np.where(np.ptp(visited, axis=0) > 0, visited.std(axis=0), 1.0)
        size = len(centre)
        used = rng.random((size, _COSINES)) < _AXES_PER_COSINE / size
        waves = rng.standard_normal((size, _COSINES)) * used * rng.choice(_WAVE_NUMBERS, _COSINES)
        waves = np.vstack([waves, rng.uniform(0, 2 * np.pi, _COSINES)])

        # An episode's last step often pays by another rule, and its next state hardly counts.
        going = np.flatnonzero(~steps.terminated) if not steps.terminated.all() else np.arange(len(steps))
        if len(going) > _MOST_FITTED:
            going = rng.choice(going, _MOST_FITTED, replace=False, p=probabilities[going] / probabilities[going].sum())
        targets = np.column_stack([after[going] - before[going], steps.rewards[going]])
        features = _features((before[going] - centre) / spread, waves)
        changes = _by_action(features, steps.actions[going], actions, targets)
        # A few jumps, as at a wall, would bend the fit everywhere. Rare rewards are no such nuisance.
        smooth = _without_jumps(features, steps.actions[going], targets[:, :-1], changes[..., :-1])
        if not smooth.all():
            changes[..., :-1] = _by_action(
                features[smooth], steps.actions[going][smooth], actions, targets[smooth, :-1]
            )
        endings = _fit_endings((after - centre) / spread, steps, actions, waves, rng)
        low, high = np.minimum(before.min(axis=0), after.min(axis=0)), np.maximum(before.max(axis=0), after.max(axis=0))
        # An extreme that comes up again and again is a wall.
        is_wall = (after[:, None] == [low, high]).sum(axis=0) >= _HITS_ON_A_WALL
        margins = _MARGIN * (high - low) * ~is_wall
        starts = starts.reshape(len(starts), -1)[-_KEPT_STATES:].astype(np.float64)
        rewards = np.array([steps.rewards.min(), steps.rewards.max()])
        return cls(
            centre=centre,
            spread=spread,
            low=low - margins[0],
            high=high + margins[1],
            waves=waves,
            changes=changes,
            endings=endings,
            states=visited,
            starts=starts,
            reward_range=rewards,
            invariants=_invariants((visited - centre) / spread),
        )


def _cosines(scaled: Floats, waves: Floats) -> Floats:
    return np.cos((scaled @ waves[:-1] + waves[-1]).astype(np.float32))  # type: ignore[no-any-return]


def _features(scaled: Floats, waves: Floats) -> Floats:
    return np.concatenate([np.ones((len(scaled), 1)), scaled, _cosines(scaled, waves) / 10], axis=1)


def _polynomials(scaled: Floats) -> Floats:
    """Of the first and the second degree."""
    first, second = _pairs(scaled.shape[1])
    return np.concatenate([scaled, scaled[:, first] * scaled[:, second]], axis=1)


@cache
def _pairs(size: int) -> tuple[Ints, ...]:
    return np.triu_indices(size) if size <= _MOST_PRODUCTS else np.diag_indices(size)


def _ending_features(scaled: Floats, waves: Floats) -> Floats:
    return np.concatenate([_polynomials(scaled), _cosines(scaled, waves[:, :_ENDING_COSINES]) / 3], axis=1)


def _invariants(scaled: Floats) -> Floats:
    """As `RegressionModel.invariants`. Values that never vary are left out, since the range holds them already."""
    size = scaled.shape[1]
    varying = np.flatnonzero(np.ptp(scaled, axis=0) > 0)
    if not 1 < len(varying) <= _MOST_PRODUCTS:
        return np.zeros((0, size + 1, size + 1))
    polynomials = _polynomials(scaled[:, varying])
    variances, directions = linalg.eigh(np.cov(polynomials.T))
    coefficients = directions[:, variances < _INVARIANT].T[:size]
    forms = np.zeros((len(coefficients), size + 1, size + 1))
    first, second = _pairs(len(varying))
    forms[:, 0, 0] = -coefficients @ polynomials.mean(axis=0)
    forms[:, 0, 1 + varying] = coefficients[:, : len(varying)]
    forms[:, 1 + varying[first], 1 + varying[second]] = coefficients[:, len(varying) :]
    symmetric: Floats = (forms + forms.mT) / 2
    return symmetric


def _ridge(features: Floats, targets: Floats) -> Floats:
    """Each column of `targets` gets the ridge with the least generalised cross-validation error."""
    powers, directions = linalg.eigh(features.T @ features)
    powers = np.maximum(powers, 0)
    projected = directions.T @ (features.T @ targets)
    gains = 1 / (powers + _RIDGES[:, None] * len(features))
    residual_ss = (targets**2).sum(axis=0) - (2 * gains - gains**2 * powers) @ projected**2
    # Successive states are alike, so each parameter is charged twice.
    freedom = np.maximum(len(features) - 2 * gains @ powers, 1e-3)
    best = (np.maximum(residual_ss, 1e-10 * (targets**2).sum(axis=0)) / freedom[:, None] ** 2).argmin(axis=0)
    coefficients: Floats = directions @ (gains[best].T * projected)
    return coefficients


def _by_action(features: Floats, taken: Ints, actions: int, targets: Floats) -> Floats:
    """What all actions share, with an offset for each, and then what each adds to that."""
    indicators = np.eye(actions)[taken]
    shared = _ridge(np.column_stack([features, indicators]), targets)
    coefficients = np.repeat(shared[:-actions, None], actions, axis=1)
    coefficients[0] += shared[-actions:]
    for action in np.unique(taken):
        own = features[taken == action]
        coefficients[:, action] += _ridge(own, targets[taken == action] - own @ coefficients[:, action])
    return coefficients


def _without_jumps(features: Floats, taken: Ints, targets: Floats, coefficients: Floats) -> Bools:
    """The steps whose errors are not far above the usual."""
    errors = targets.copy()
    for action in np.unique(taken):
        errors[taken == action] -= features[taken == action] @ coefficients[:, action]
    errors = np.abs(errors)
    smooth: Bools = (errors <= _JUMP * np.quantile(errors, 0.9, axis=0) + _LEAST_JUMP * targets.std(axis=0)).all(axis=1)
    return smooth


def _fit_endings(after: Floats, steps: Transitions, actions: int, waves: Floats, rng: np.random.Generator) -> Floats:
    ended = np.flatnonzero(steps.terminated)[-_MOST_CONTINUING:]
    endings = np.zeros((_ending_features(after[:1], waves).shape[1] + actions, 2))
    if not ended.size:
        endings[-actions:, 0] = -np.inf
        return endings

    def features(rows: Ints) -> Floats:
        return np.column_stack([_ending_features(after[rows], waves), np.eye(actions)[steps.actions[rows]]])

    mean_reward = steps.rewards[ended].mean()
    endings[:, 1:] = _ridge(features(ended), steps.rewards[ended, None] - mean_reward)
    endings[-actions:, 1] += mean_reward

    # Begin with some of the steps that went on, and then add those that the boundary so far comes closest to.
    going = np.flatnonzero(~steps.terminated)
    going = going[rng.permutation(len(going))[: 5 * _MOST_FITTED]]
    rows = np.concatenate([ended, going[: _MOST_CONTINUING // 3]])
    odds = _logistic(features(rows), steps.terminated[rows], np.zeros(len(endings)))
    rows = np.union1d(rows, going[np.argsort(-features(going) @ odds)[:_MOST_CONTINUING]])
    # Those left out are far from a sharp boundary. If there is none, the weights make up for them.
    left_out = np.setdiff1d(np.flatnonzero(~steps.terminated), rows)
    weights = np.ones(len(rows))
    sampled = np.isin(rows, going[: _MOST_CONTINUING // 3])
    is_doubtful = features(rows[sampled]) @ odds < _SURELY_GOES_ON
    weights[sampled] += len(left_out) / max(len(is_doubtful), 1) * is_doubtful
    weights[steps.terminated[rows]] = steps.terminated.sum() / len(ended)
    endings[:, 0] = _logistic(features(rows), steps.terminated[rows], odds, weights)
    return endings


def _logistic(features: Floats, outcomes: Floats, odds: Floats, weights: Floats | float = 1.0) -> Floats:
    """Ridge logistic regression by Newton's method, from the coefficients `odds`."""

    def loss(coefficients: Floats) -> float:
        logits = features @ coefficients
        return float(
            np.sum(weights * (np.logaddexp(0, logits) - outcomes * logits))
            + _ENDING_RIDGE / 2 * coefficients @ coefficients
        )

    for _ in range(_NEWTON_STEPS):
        probabilities = expit(features @ odds)
        gradient = features.T @ (weights * (probabilities - outcomes)) + _ENDING_RIDGE * odds
        curvature = weights * probabilities * (1 - probabilities)
        near = curvature > _LEAST_CURVATURE
        hessian = (features[near].T * curvature[near]) @ features[near] + _ENDING_RIDGE * np.eye(len(odds))
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _LEAST_GAIN:
            break
        before = loss(odds)
        while loss(odds - step) > before and np.abs(step).max() > _SHORTEST_STEP:
            step /= 2
        odds = odds - step
    return odds
