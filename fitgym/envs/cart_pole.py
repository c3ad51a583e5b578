"""`CartPoleTrack-v0`."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from fitgym.common.arrays import Bools, Floats, Ints, check_choice, check_within, finite_floats
from fitgym.envs.control import kernels
from fitgym.envs.control.cart import DISCOUNT, PHYSICS, Cart
from fitgym.envs.control.streams import CompiledEpisodes
from fitgym.envs.measures import Measure
from fitgym.envs.shells import BatchEnv, Info, SingleEnv, check_settings, keywords_of, row_for_each

_HEIGHT, _WIDTH, _RAIL, _POLE = 240, 600, 180, 120  # In pixels.
_FASTEST_START = 4  # In typical speeds.


class CartEpisodes(CompiledEpisodes):
    measure = Measure("discounted_return", discount=DISCOUNT)

    def __init__(self, count: int, /, observation_noise: float = 0.0, **settings: Any) -> None:
        super().__init__(count)
        check_settings("CartPoleTrack-v0", settings, ["observation_noise", *keywords_of(Cart)])
        check_within("observation_noise", observation_noise, 0, 1)
        self._noise = observation_noise
        self.set_cart(Cart(**settings))
        high = (self.cart.limits * [2, 0, 2, 0] + np.finfo(np.float32).max * np.array([0, 1, 0, 1])).astype(np.float32)
        self.action_space: gym.spaces.Discrete[np.int64] = gym.spaces.Discrete(2)
        self.observation_space = gym.spaces.Box(-high, high)
        self.states: Floats = np.zeros((count, 4))

    def set_cart(self, cart: Cart) -> None:
        self.cart = self.dynamics = cart
        self._rules = cart.rules(self._noise)

    def remove_noise(self) -> None:
        self._noise = 0.0
        self.set_cart(self.cart)

    def set_states(self, rows: Ints, states: ArrayLike, limits: Floats | float = np.inf) -> None:
        given = np.atleast_2d(finite_floats("state", states))
        if given.shape[1:] != (4,) or (np.abs(given) > limits).any():
            raise ValueError(f"state must be [position, speed, angle, angular speed] before a fall, got {states!r}")
        self.states[rows] = row_for_each("state", given, rows, self.count)

    def reset(self, rows: Ints, options: Info | None) -> None:
        if options:
            for name in options:
                check_choice("reset option", name, ["state"])
            self.set_states(rows, options["state"], self.cart.limits * [1, _FASTEST_START, 1, _FASTEST_START])
        kernels.cart_reset(self._rules, self.states, self.tally, self.streams, self.seen, rows, not options)

    def step(self, actions: Ints, restart: Bools) -> tuple[Floats, Bools]:
        return kernels.cart_step(self._rules, self.states, self.tally, self.streams, self.seen, actions, restart)

    def step_one(self, action: int) -> tuple[kernels.Observations, float, bool, bool, Info]:
        reward, fallen, total = kernels.cart_step_one(
            self._rules, self.states, self.tally, self.first_stream, self.seen, action
        )
        return self.first_seen.copy(), reward, fallen, False, {self.measure.name: total}

    def render(self, row: int) -> NDArray[np.uint8]:
        position, _, angle, _ = self.states[row]
        half_track = 0.45 * _WIDTH
        up, across = _RAIL - np.arange(_HEIGHT)[:, None], np.arange(_WIDTH) - _WIDTH / 2
        right = across - position / self.cart.track * half_track
        along, beside = right * np.sin(angle) + up * np.cos(angle), right * np.cos(angle) - up * np.sin(angle)
        picture = np.full((_HEIGHT, _WIDTH, 3), 255, dtype=np.uint8)
        picture[(np.abs(across) <= half_track) & (np.abs(up) <= np.where(np.abs(across) > half_track - 2, 14, 0))] = 120
        picture[(np.abs(right) < 24) & (np.abs(up) < 12)] = (60, 64, 72)
        picture[(np.abs(beside) < 4) & (along > 0) & (along < _POLE)] = (214, 39, 40)
        return picture


class _Constant:
    """A physical constant, as an attribute of an env."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, env: Any, owner: type) -> Any:
        return self if env is None else getattr(env.episodes.cart, self._name)

    def __set__(self, env: Any, value: Any) -> None:
        env.episodes.set_cart(replace(env.episodes.cart, **{self._name: value}))


class _Physics:
    """The attributes that Gymnasium's CartPole lets users set."""

    gravity = _Constant()
    masscart = _Constant()
    masspole = _Constant()
    length = _Constant()
    force_mag = _Constant()
    tau = _Constant()


class CartPoleTrackEnv(_Physics, SingleEnv[CartEpisodes]):
    """Keep a pole upright while driving its cart to the right end of the track, as in the AQP paper.

    ## Actions
    `Discrete(2)`: push left or right. With chance 0.05 the push goes the other way.

    ## Observations
    float32 `[position, speed, angle, angular speed]`, in metres, radians and seconds.

    ## Reward
    `position / track`, and -1 on the step that ends the episode.

    ## Start and end
    Each part of the state starts within 0.05 of zero. Episodes terminate when the pole passes 12 degrees
    or the cart leaves the track, and are truncated after 500 steps.

    ## Measure
    `info["discounted_return"]`, at the paper's discount of 0.99.

    ## Arguments
    - `track`: metres from the centre to either end. The paper uses 2.4, the default, to 4.4.
    - `classic`: if true, no slip and a reward of 1 for each step. On the default track that gives
      exactly the episodes of Gymnasium's CartPole-v1, seed for seed.
    - `success`: the chance that a push goes the way asked.
    - `observation_noise`: the standard deviation of Gaussian noise, as a share of each value's usual limit.
    - `gravity` (m/s²), `masscart` and `masspole` (kg), `length` (half the pole's, m), `force_mag` (N) and
      `tau` (seconds a step): by default those of CartPole-v1.

    `reset(options=...)` takes a `state`. The physics and `state` are also attributes, which can be set at any step.
    """

    metadata = SingleEnv.metadata | {"render_fps": 50}

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(CartEpisodes(1, **settings), render_mode)

    def changed_settings(self) -> Info:
        return {name: getattr(self, name) for name in PHYSICS}

    @property
    def state(self) -> Floats:
        """The true state."""
        state: Floats = self.episodes.states[0].copy()
        return state

    @state.setter
    def state(self, state: ArrayLike) -> None:
        self.episodes.set_states(np.arange(1), state)


class CartPoleTrackVectorEnv(_Physics, BatchEnv[CartEpisodes]):
    """Many `CartPoleTrackEnv`s, stepped as arrays."""

    metadata = BatchEnv.metadata | {"render_fps": 50}

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        super().__init__(CartEpisodes(num_envs, **settings), render_mode, max_episode_steps, autoreset_mode)

    @property
    def state(self) -> Floats:
        """The true states, with one row for each env."""
        return self.episodes.states.copy()

    @state.setter
    def state(self, states: ArrayLike) -> None:
        self.episodes.set_states(np.arange(self.num_envs), states)
