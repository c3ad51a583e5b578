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
from fitgym.envs.shells import BatchEnv, Info, SingleEnv, row_for_each

# The picture, in pixels.
_HEIGHT = 240
_WIDTH = 600
_RAIL = 180
_POLE = 120
_FASTEST_START = 4  # In typical speeds.


class CartEpisodes(CompiledEpisodes):
    measure = Measure("discounted_return", discount=DISCOUNT)

    def __init__(self, count: int, cart: Cart, observation_noise: float) -> None:
        super().__init__(count)
        check_within("observation_noise", observation_noise, 0, 1)
        self._noise = observation_noise
        self.set_cart(cart)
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
        up = _RAIL - np.arange(_HEIGHT)[:, None]
        across = np.arange(_WIDTH) - _WIDTH / 2
        right = across - position / self.cart.track * half_track
        along = right * np.sin(angle) + up * np.cos(angle)
        beside = right * np.cos(angle) - up * np.sin(angle)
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
    """`CartPoleTrack-v0`: keep a pole upright while driving its cart to the right end of the track.

    This is the cart of the AQP paper. It is harder than Gymnasium's CartPole-v1: pushes sometimes slip, and the best
    place to be is right beside the edge.

    | | |
    | --- | --- |
    | Actions | `Discrete(2)`: push left or right |
    | Observation | float32 `[position, speed, angle, angular speed]`, in metres, radians and seconds |
    | Reward | `position / track`, and -1 for a fall or for leaving the track |
    | Start | Each of the four values within 0.05 of zero |
    | End | Terminated when the pole passes 12° or the cart leaves the track. Truncated after 500 steps. |
    | Judged by | `info["discounted_return"]`, at the paper's discount of 0.99 |

    To choose the start, call `reset(options={"state": [0, 0, 0.05, 0]})`. The true `state` and the six physical
    constants are also attributes of `env.unwrapped`, and you can set them at any step.

    Args:
        render_mode: "rgb_array" for `render()` to return a picture.
        track: Metres from the centre to either end. The paper uses 2.4 to 4.4.
        classic: If true, pushes never slip and each step earns 1. On the default track, the episodes are then exactly
            those of Gymnasium's CartPole-v1, seed for seed.
        success: The probability that a push goes the way asked. By default 0.95, or 1 if `classic`.
        observation_noise: The standard deviation of Gaussian noise on the observation, as a share of
            `[track, 2.5 m/s, 12°, 2.5 rad/s]`.
        gravity: In m/s².
        masscart: The cart's mass, in kg.
        masspole: The pole's mass, in kg.
        length: Half the pole's length, in metres.
        force_mag: The force of a push, in newtons.
        tau: The length of a step, in seconds.
    """

    metadata = SingleEnv.metadata | {"render_fps": 50}

    def __init__(
        self,
        render_mode: str | None = None,
        *,
        track: float = 2.4,
        classic: bool = False,
        success: float | None = None,
        observation_noise: float = 0.0,
        gravity: float = 9.8,
        masscart: float = 1.0,
        masspole: float = 0.1,
        length: float = 0.5,
        force_mag: float = 10.0,
        tau: float = 0.02,
    ) -> None:
        cart = Cart(track, classic, success, gravity, masscart, masspole, length, force_mag, tau)
        super().__init__(CartEpisodes(1, cart, observation_noise), render_mode)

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
    """Many `CartPoleTrackEnv`s, stepped as arrays.

    Args:
        num_envs, render_mode, max_episode_steps, autoreset_mode: As in `fitgym.envs.shells.BatchEnv`.
        track, classic, success, observation_noise: As in `CartPoleTrackEnv`.
        gravity, masscart, masspole, length, force_mag, tau: Likewise.
    """

    metadata = BatchEnv.metadata | {"render_fps": 50}

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        *,
        track: float = 2.4,
        classic: bool = False,
        success: float | None = None,
        observation_noise: float = 0.0,
        gravity: float = 9.8,
        masscart: float = 1.0,
        masspole: float = 0.1,
        length: float = 0.5,
        force_mag: float = 10.0,
        tau: float = 0.02,
    ) -> None:
        cart = Cart(track, classic, success, gravity, masscart, masspole, length, force_mag, tau)
        super().__init__(
            CartEpisodes(num_envs, cart, observation_noise), render_mode, max_episode_steps, autoreset_mode
        )

    @property
    def state(self) -> Floats:
        """The true states, with one row for each env."""
        return self.episodes.states.copy()

    @state.setter
    def state(self, states: ArrayLike) -> None:
        self.episodes.set_states(np.arange(self.num_envs), states)
