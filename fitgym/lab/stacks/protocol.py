"""The test behind a stack, from the options that describe it."""

from dataclasses import dataclass, replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Floats, check_between, check_choice
from fitgym.common.units import parse_quantity, si_factor
from fitgym.lab.stacks.reading import SampleAxis, Stack

_LARGEST_PLAIN_STRAIN = 2.0
_TESTS = {"relaxation": kvfd.Relaxation, "load-unload": kvfd.LoadUnload, "creep": kvfd.Creep}


@dataclass(frozen=True)
class Protocol:
    """Each value after the probe is text with its unit, or None if not given."""

    probe: kvfd.Probe
    test: str | None = None
    load: str | None = None
    ramp: str | None = None
    frame_time: str | None = None
    first_frame: str | None = None
    unit: str | None = None
    axis = SampleAxis()

    def apply(self, stack: Stack) -> tuple[kvfd.Test, Stack]:
        """The test, and the stack in SI units."""
        if self.test is None or self.load is None or self.ramp is None:
            raise ValueError("a stack needs --test, --load and --ramp, as in --test creep --load 800Pa --ramp 0.25s")
        check_choice("test", self.test.lower(), _TESTS)
        depth, force = ("strain", "stress") if isinstance(self.probe, kvfd.Plate) else ("length", "force")
        driven, measured = (force, depth) if self.test.lower() == "creep" else (depth, force)
        unit = self.unit or stack.unit
        if unit is None and measured != "strain":
            raise ValueError(f"the stack holds {measured} in an unknown unit; give it with --unit")
        level, ramp = parse_quantity(self.load, driven), parse_quantity(self.ramp, "time")
        test = _TESTS[self.test.lower()](self.probe, level, ramp, self._times(stack)[stack.frames])
        factor = si_factor(unit or "", measured)
        stack = replace(stack, scale=factor * stack.scale, offset=factor * stack.offset)
        if (
            measured == "strain"
            and unit is None
            and np.median(np.abs(np.nan_to_num(stack.glimpse()[..., -1]))) > _LARGEST_PLAIN_STRAIN
        ):
            raise ValueError("the stack's values are too large, and so no plain strain; give their --unit")
        return test, stack

    def _times(self, stack: Stack) -> Floats:
        interval = stack.frame_time if self.frame_time is None else parse_quantity(self.frame_time, "time")
        if interval is None:
            if stack.times is None:
                raise ValueError("the file gives no times with a unit; give the time between frames with --frame-time")
            shift = 0.0 if self.first_frame is None else parse_quantity(self.first_frame, "time") - stack.times[0]
            return stack.times + shift
        check_between("the frame time (s)", interval, 0)
        first = interval if self.first_frame is None else parse_quantity(self.first_frame, "time")
        times: Floats = first + interval * np.arange(stack.source.shape[2])
        return times
