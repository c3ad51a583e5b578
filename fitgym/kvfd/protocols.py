"""Mechanical tests: a probe, how it is driven, and when the response is sampled. All values are SI."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, check_between, check_choice, finite_floats
from fitgym.kvfd.depth_control import DepthControl
from fitgym.kvfd.force_control import ForceControl
from fitgym.kvfd.materials.base import Material
from fitgym.kvfd.materials.kelvin_voigt import KVFD, checked_theta
from fitgym.kvfd.probes import PROBES, Plate, Probe, check_probe

MAX_SAMPLES = 20_000
_SAME_TIME = 1e-10  # Times closer than this share of the test differ by rounding only.
_SHORTEST_INTERVAL = 1e-13  # Between samples, as a share of the largest time.
_CONTACT_NOISE = 0.02  # A first depth below this share of the peak can be read as no depth.


class Test(ABC):
    """A mechanical test: a probe, how it is driven, and when the response is sampled."""

    __test__ = False  # Tells pytest that this is no test case.
    probe: Probe
    times: Floats

    def response(self, theta: ArrayLike) -> Floats:
        """Simulate a KVFD material's curves, as (..., len(times)) in SI units.

        Args:
            theta: The material, `[E0 in Pa, alpha, tau in s]`, or an array (..., 3) of them.
        """
        checked = checked_theta("theta", theta)
        return self.solver(checked.reshape(-1, 3)).reshape(*checked.shape[:-1], len(self.times))

    @cached_property
    def solver(self) -> DepthControl | ForceControl:
        """The response without input checks, for contiguous parameters (N, 3)."""
        return self._build_solver(None)

    def response_of(self, material: Material) -> Callable[[Floats], Floats]:
        """A function from parameters (N, k) to curves (N, len(times)), which does not check its input.

        Args:
            material: Any material. The parameters are those of its prior.
        """
        if isinstance(material, KVFD):
            return partial(self._kvfd_response, material)
        return partial(self._build_solver(material.mode_spacing).of_material, material)

    def _kvfd_response(self, material: KVFD, params: Floats) -> Floats:
        spring, alpha, dashpot = material.parts(params)
        return self.solver(np.column_stack([spring, alpha, dashpot * material.time_scale**alpha]), by_strength=True)

    @abstractmethod
    def _build_solver(self, mode_spacing: float | None) -> DepthControl | ForceControl: ...

    @property
    @abstractmethod
    def drive(self) -> Floats:
        """The depth or the force that is set, at each of the times."""

    @property
    def is_separable(self) -> bool:
        """Whether `modulus_power` holds exactly."""
        return True

    @property
    def contact_time(self) -> float:
        return 0.0

    @property
    def time_scale(self) -> float:
        """A tenth of the time from contact to the last sample."""
        return float(self.times[-1] - self.contact_time) / 10

    @property
    def modulus_power(self) -> float:
        """The response is proportional to E0 to this power."""
        return 1.0

    @property
    def quantity(self) -> str:
        """What the response is, with its unit."""
        return "stress (Pa)" if isinstance(self.probe, Plate) else "force (N)"

    def spec(self) -> dict[str, Any]:
        """The test as JSON data."""
        return dict(_spec(self))

    as_setting = spec

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Test) and self.spec() == other.spec())

    def __hash__(self) -> int:
        return hash((self.probe, self.times.tobytes()))

    def __repr__(self) -> str:
        settings = {name: value for name, value in self.spec().items() if isinstance(value, float | str)}
        kind = settings.pop("kind")
        details = "".join(f"{name}={value!r}, " for name, value in settings.items())
        return f"{kind}({self.probe}, {details}{len(self.times)} times to {self.times[-1]:g} s)"

    def __post_init__(self) -> None:
        check_probe(self.probe)
        _check_times(self._freeze("times"))

    def _freeze(self, name: str) -> Floats:
        # A private, read-only copy: networks are matched to a test by its values.
        array = finite_floats(name, getattr(self, name)).copy()
        array.setflags(write=False)
        object.__setattr__(self, name, array)
        return array


class _RampTest(Test):
    ramp: float

    def _check_ramp(self, name: str, level: float) -> None:
        check_between(name, level, 0)
        check_between("ramp (s)", self.ramp, 0)
        if self.times[0] < 0 or self.times[-1] == 0:
            raise ValueError(f"times count from the start of the ramp, but the first is {self.times[0]:g}")
        if self.ramp < _SAME_TIME * self.times[-1]:
            raise ValueError(f"a ramp of {self.ramp:g} s is too short beside times up to {self.times[-1]:g} s")

    def _snapped_times(self, corners: list[float]) -> Floats:
        # Near alpha = 1 the response jumps at a corner, so rounding must not decide which side a time is on.
        times = self.times
        for corner in corners:
            times = np.where(np.abs(times - corner) < _SAME_TIME / 2 * times[-1], corner, times)
        return times

    def _follow(
        self, corners: list[float], depths: list[float], bonded: bool, mode_spacing: float | None
    ) -> DepthControl:
        times = self._snapped_times(corners)
        knots = np.union1d(times, [corner for corner in corners if corner < times[-1]])
        rows = np.searchsorted(knots, times)
        return DepthControl(self.probe, knots, np.interp(knots, corners, depths), rows, bonded, mode_spacing)


@dataclass(frozen=True, eq=False, repr=False)
class Relaxation(_RampTest):
    """Press to a depth at constant speed, and hold it. The response is the force in newtons, which relaxes.

    Args:
        probe: What presses on the sample, such as `Sphere(5e-6)`.
        depth: In metres. For a `Plate` it is a strain, and the response a stress in Pa.
        ramp: The seconds taken to reach that depth.
        times: When the response is sampled, in seconds from the start of the ramp. Up to 20,000, in rising order.
    """

    probe: Probe
    depth: float
    ramp: float
    times: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ramp("depth", self.depth)

    @property
    def drive(self) -> Floats:
        return np.interp(self.times, [0, self.ramp], [0, self.depth])

    def _build_solver(self, mode_spacing: float | None) -> DepthControl:
        return self._follow([0, self.ramp], [0, self.depth], False, mode_spacing)


@dataclass(frozen=True, eq=False, repr=False)
class LoadUnload(_RampTest):
    """Press to a depth, and withdraw at the same speed. The response is the force in newtons.

    Args:
        probe: What presses on the sample, such as `Sphere(5e-6)`.
        depth: The greatest depth, in metres. For a `Plate` it is a strain, and the response a stress in Pa.
        ramp: The seconds taken to reach that depth.
        times: When the response is sampled, in seconds from the start of the ramp. Up to 20,000, in rising order.
        unloading: "ting" lets the contact shrink, by Ting's solution. "paper" keeps the sample stuck to the probe, as
            the DQMP paper does, which predicts a pulling force.
    """

    probe: Probe
    depth: float
    ramp: float
    times: Floats
    unloading: Literal["ting", "paper"] = "ting"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ramp("depth", self.depth)
        check_choice("unloading", self.unloading, ("ting", "paper"))

    @property
    def drive(self) -> Floats:
        return np.interp(self.times, [0, self.ramp, 2 * self.ramp], [0, self.depth, 0])

    def _build_solver(self, mode_spacing: float | None) -> DepthControl:
        return self._follow([0, self.ramp, 2 * self.ramp], [0, self.depth, 0], self.unloading == "paper", mode_spacing)


@dataclass(frozen=True, eq=False, repr=False)
class Creep(_RampTest):
    """Raise the force at a constant rate, and hold it. The response is the depth in metres, which creeps.

    Args:
        probe: What presses on the sample, such as `Sphere(5e-6)`.
        force: In newtons. For a `Plate` it is a stress in Pa, and the response a strain.
        ramp: The seconds taken to reach that force.
        times: When the response is sampled, in seconds from the start of the ramp. Up to 20,000, in rising order.
    """

    probe: Probe
    force: float
    ramp: float
    times: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ramp("force", self.force)

    @property
    def drive(self) -> Floats:
        return np.interp(self.times, [0, self.ramp], [0, self.force])

    @property
    def modulus_power(self) -> float:
        return -1 / self.probe.exponent

    @property
    def is_separable(self) -> bool:
        return self.probe.is_power_law

    @property
    def quantity(self) -> str:
        return "strain" if isinstance(self.probe, Plate) else "depth (m)"

    def _build_solver(self, mode_spacing: float | None) -> ForceControl:
        return ForceControl(self.probe, self.force, self.ramp, self._snapped_times([0, self.ramp]))


@dataclass(frozen=True, eq=False, repr=False)
class Measured(Test):
    """Any history of depth, taken as linear between its samples. The response is the force in newtons.

    If the first sample is already in contact, the depth is taken to have risen linearly from zero at time zero. The
    exception is a first depth below 2% of the peak, on a clock that began long before. Contact is then extrapolated
    from the first two samples.

    Args:
        probe: What presses on the sample, such as `Sphere(5e-6)`.
        times: Those of the samples, in seconds. Up to 20,000, in rising order.
        depth: At each time, in metres from the undisturbed surface. A negative depth is out of contact.
    """

    probe: Probe
    times: Floats
    depth: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        depth = self._freeze("depth")
        if depth.shape != self.times.shape:
            raise ValueError(f"depth has shape {depth.shape}, but there are {len(self.times)} times")
        pressed = self._pressed()
        if pressed.max() <= 0:
            raise ValueError("depth is never positive; it must count from the surface into the sample")
        if self.contact_time >= self.times[0] and pressed[0] > _CONTACT_NOISE * pressed.max():
            raise ValueError(
                f"depth is already {depth[0]:g} at the first time, {self.times[0]:g} s; "
                "time and depth must both count from contact"
            )

    @property
    def drive(self) -> Floats:
        return self.depth

    def _pressed(self) -> Floats:
        return np.abs(self.depth) if isinstance(self.probe, Plate) else self.depth

    @property
    def contact_time(self) -> float:
        """The last time before any depth: zero if the record begins in contact, unless its clock began long before."""
        times = self.times
        pressed = self._pressed()
        if pressed[0] <= 0 or times[0] <= _SAME_TIME * abs(times[-1]):
            return float(times[max(int(np.argmax(pressed > 0)) - 1, 0)])
        if pressed[0] <= _CONTACT_NOISE * pressed.max() and times[0] > 10 * (times[1] - times[0]):
            return float(times[0] - (times[1] - times[0]) * pressed[0] / max(pressed[1] - pressed[0], pressed[0] / 10))
        return 0.0

    def _build_solver(self, mode_spacing: float | None) -> DepthControl:
        rows = np.arange(len(self.times))
        if self.times[0] - self.contact_time > _SAME_TIME * (self.times[-1] - self.times[0]):
            times = np.append(self.contact_time, self.times)
            return DepthControl(self.probe, times, np.append(0, self.depth), rows + 1, False, mode_spacing)
        return DepthControl(self.probe, self.times, np.append(0, self.depth[1:]), rows, False, mode_spacing)


def _check_times(times: Floats) -> None:
    if times.ndim != 1 or times.size == 0:
        raise ValueError(f"times must be one-dimensional and not empty, got shape {times.shape}")
    if len(times) > MAX_SAMPLES:
        raise ValueError(f"{len(times):,} times are past the limit of {MAX_SAMPLES:,}; average them in blocks")
    stalled = np.flatnonzero(np.diff(times) <= _SHORTEST_INTERVAL * np.abs(times).max())
    if stalled.size:
        i = stalled[0] + 1
        raise ValueError(f"times must increase, but times[{i}] = {times[i]:g} follows {times[i - 1]:g}")


def _spec(value: Any) -> Any:
    if isinstance(value, Test | Probe):
        described: Any = value
        settings = {field.name: getattr(value, field.name) for field in fields(described)}
        return {"kind": type(value).__name__} | {
            name: _spec(each) for name, each in settings.items() if each is not None
        }
    return value if isinstance(value, str) else np.asarray(value, dtype=np.float64).tolist()


def from_spec(spec: dict[str, Any]) -> Any:
    """The test or probe that `Test.spec` described."""
    kinds = {kind.__name__: kind for kind in (Relaxation, LoadUnload, Creep, Measured, *PROBES)}
    settings = {name: from_spec(value) if name == "probe" else value for name, value in spec.items()}
    return kinds[settings.pop("kind")](**settings)
