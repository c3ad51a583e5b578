"""The states, moves and rewards of a search for parameters. Envs and agents both step through this."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints, check_choice
from fitgym.solvers.fitting import moves
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.moves import Frame
from fitgym.solvers.fitting.rewards import HIDDEN_WEIGHT, closeness, curve_closeness, curve_score, global_reward

if TYPE_CHECKING:
    from fitgym.networks import Networks  # Importing it loads torch.

Steps = Literal["percent", "whitened"]
_FIRST_STRIDE = 0.3  # Of the residual.
_SHORTEST_STRIDE = 1e-12  # Of the curve.


@dataclass
class Search:
    """N searches, one in each row."""

    target: Floats
    """The measured curve's coefficients in the basis."""
    residual_ss: Floats
    """The sum of squares that those leave out, which is noise."""
    total_ss: Floats
    """The measured curve's sum of squares."""
    belief: Floats
    """The DRN's reading of the measured curve."""
    params: Floats
    coefficients: Floats
    """The coefficients of the model's curve at `params`."""
    stride: Floats
    """How far a whitened step moves the curve along each axis."""
    score: Floats
    """Equation 3's reward for the last step."""

    @property
    def shortest_stride(self) -> Floats:
        return _SHORTEST_STRIDE * np.sqrt(self.total_ss)

    def __len__(self) -> int:
        return len(self.params)

    def __getitem__(self, rows: Ints | Bools) -> Search:
        return Search(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Ints | Bools, other: Search) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs


@dataclass(frozen=True)
class Rewards:
    """What moves earn. Each array is (N, M, A): A moves from each of M points in N searches."""

    drn: Floats
    curve: Floats
    blended: Floats

    def earned(self, kind: str) -> Floats:
        """What an env with `reward=kind` pays."""
        if kind == "closeness":
            return curve_closeness(self.curve)
        rewards: Floats = np.maximum(getattr(self, kind), 0)
        return rewards


class Problem:
    """A model, the kind of step, and the networks, if any.

    `global_weight` is equation 3's beta_g. At zero, the DRN is never asked. `hidden_weight` is beta_theta.
    Where different parameters give one curve, none of them is the truth for a DRN to point at. The hidden reward is
    then the closeness of the curves.
    """

    def __init__(
        self,
        basis: Basis,
        steps: Steps,
        networks: "Networks | None",
        global_weight: float,
        hidden_weight: float = HIDDEN_WEIGHT,
    ) -> None:
        check_choice("steps", steps, ("percent", "whitened"))
        self.basis = basis
        self.steps = steps
        self.networks = networks
        self.global_weight = global_weight
        self._hidden_weight = hidden_weight
        self.model = basis.model
        self.prior = basis.model.prior
        self.signs = moves.sign_patterns(len(self.prior))
        self._drn = networks if global_weight > 0 and not self.model.has_twins else None
        self._printed = self._drn is not None and self._drn.recipe.drn_form == "printed"
        if self._printed and steps != "percent":
            raise ValueError("a DRN of the printed form knows steps of 1% only; use steps='percent'")
        if networks is not None:
            networks.check_trained_for(self.model)
            self._to_networks = basis.vectors.T @ networks.vectors

    @property
    def calls_per_step(self) -> int:
        """Curves of the model. A whitened step takes central differences, a probe of the bend, and the move."""
        return 2 * len(self.prior) + 2 if self.steps == "whitened" else 1

    def guess(self, target: Floats, residual_ss: Floats) -> Floats:
        """The DIN's parameters (N, k)."""
        if self.networks is None:
            raise ValueError("a DIN start needs networks; make the env with start='din'")
        return self.prior.from_unit(self.networks.guess(target @ self._to_networks, residual_ss))

    def begin(self, target: Floats, residual_ss: Floats, params: Floats, coefficients: Floats | None = None) -> Search:
        """Searches that start at `params` (N, k), for the curves that `Basis.split` gave as `target` and `residual_ss`.

        `coefficients`, those of `params`, save work if the caller has them already.
        """
        belief = np.zeros((len(params), 0))
        if self._drn is not None and not self._printed:
            belief = self._drn.belief(target @ self._to_networks, residual_ss)
        if coefficients is None:
            coefficients = self.basis.codes(params)
        total_ss = squared_norm(target) + residual_ss
        stride = _FIRST_STRIDE * np.sqrt(squared_norm(coefficients - target)) + _SHORTEST_STRIDE * np.sqrt(total_ss)
        search = Search(
            target, residual_ss, total_ss, belief, params, coefficients, stride, np.full(len(params), -np.inf)
        )
        if not self._printed:
            search.score = self.standing_rewards(search).blended[:, 0, 0]
        return search

    def standing_rewards(self, search: Search) -> Rewards:
        """The rewards for a move that ends where each search is."""
        if self._printed:
            raise ValueError("a DRN of the printed form scores moves only, and cannot score a state")
        return self.rewards(
            search, search.coefficients[:, None], search.params[:, None, None], search.coefficients[:, None, None]
        )

    def frame(self, search: Search) -> Frame:
        return Frame.at(self.prior, search.params, search.coefficients, self.basis.codes)

    def destinations(self, frame: Frame | None, params: Floats, strides: Floats, signs: Floats) -> Floats:
        """Where `signs` (N, A, k) lead from `params` (N, M, k) with `strides` (N, M), as (N, M, A, k)."""
        if frame is None or self.steps == "percent":
            return moves.percent_move(self.prior, params[:, :, None], signs[:, None])
        return frame.move(self.prior, params, strides, signs)

    def rewards(
        self, search: Search, origins: Floats, params: Floats, coefficients: Floats, actions: Ints | None = None
    ) -> Rewards:
        """The rewards for moving from curves `origins` (N, M, size) to `params` (N, M, A, k), with `coefficients`.

        The A moves are all the actions in order, or the single one in `actions` (N,).
        """
        misfit = squared_norm(coefficients - search.target[:, None, None]) + search.residual_ss[:, None, None]
        curve = curve_score(misfit, search.total_ss[:, None, None])
        if self.global_weight == 0:
            return Rewards(np.zeros(curve.shape), curve, curve)
        if self._drn is None:
            drn = curve_closeness(curve)
            whole = global_reward(drn, curve, self._hidden_weight)
        elif self._printed:
            drn = whole = self._printed_rewards(self._drn, search, origins, actions)
        else:
            belief = search.belief[:, None, None]
            drn = closeness(self.prior.to_unit(params) - belief[..., :-1], belief[..., -1])
            whole = global_reward(drn, curve, self._hidden_weight)
        return Rewards(drn, curve, self.global_weight * whole + (1 - self.global_weight) * curve)

    def _printed_rewards(self, drn: "Networks", search: Search, origins: Floats, actions: Ints | None) -> Floats:
        count, points, _ = origins.shape
        residuals = (origins - search.target[:, None]).reshape(count * points, -1) @ self._to_networks
        rewards = drn.printed_rewards(residuals, search.residual_ss.repeat(points), search.total_ss.repeat(points))
        rewards = rewards.reshape(count, points, -1)
        return rewards if actions is None else np.take_along_axis(rewards, actions[:, None, None], axis=2)

    def next_strides(self, search: Search, frame: Frame, scores: Floats) -> Floats:
        """The strides (N, A) after moves that earn `scores` (N, A): longer after a gain, and otherwise shorter."""
        strides = search.stride[:, None] * np.where(scores > search.score[:, None], moves.GROWTH, moves.SHRINKAGE)
        return np.maximum(np.minimum(strides, frame.longest_stride()[:, None]), search.shortest_stride[:, None])

    def step(self, search: Search, actions: Ints, frame: Frame | None = None) -> tuple[Search, Rewards]:
        """Take one action in each search. `frame` saves work if the caller has it already."""
        if self.steps == "whitened":
            frame = frame or self.frame(search)
        params = self.destinations(frame, search.params[:, None], search.stride[:, None], self.signs[actions, None])
        coefficients = self.basis.codes(params)
        rewards = self.rewards(search, search.coefficients[:, None], params, coefficients, actions)
        changes = {"params": params[:, 0, 0], "coefficients": coefficients[:, 0, 0], "score": rewards.blended[:, 0, 0]}
        moved = Search(**vars(search) | changes)
        if frame is not None:
            moved.stride = self.next_strides(search, frame, rewards.blended[:, 0])[:, 0]
        return moved, rewards
