"""Raw curves with known answers, as an instrument would record them, and files that hold them."""

import zipfile

import numpy as np

from fitgym import kvfd
from fitgym.estimation.raw.curve import Curve

PROBE = kvfd.Sphere(5e-6)


def simulate(
    rng, kind="relaxation", ripple=0.03, noise=0.01, drag=0.0, retract=True, baseline=None, probe=PROBE, theta=None
):
    """A curve with a drift, a tilt, a ripple, and a hold sampled at 256 Hz after a ramp at 2,048 Hz.

    Returns it with its parameters and the time of contact. The tip's path is laid down first, and the height follows.
    With `drag`, the cantilever is so stiff that drag does not move the tip.
    """
    if theta is None:
        theta = [10 ** rng.uniform(2.5, 4), rng.uniform(0.1, 0.6), 10 ** rng.uniform(-1.5, 1.5)]
    depth, ramp = rng.uniform(0.6e-6, 2e-6), rng.uniform(0.25, 1)
    contact = ramp * (rng.uniform(1, 3) if baseline is None else baseline)
    top, hold = contact + ramp, rng.uniform(3, 10) * (kind == "relaxation")
    parts = [np.arange(0, top, 1 / 2048), top + np.arange(0, hold, 1 / 256), top + hold + np.arange(0, top, 1 / 2048)]
    time = np.concatenate(parts if retract or not hold else parts[:2])
    path = depth / ramp * (np.minimum(time, top) - contact - np.maximum(time - top - hold, 0))
    force, touching = np.zeros(len(time)), time > contact
    knots = np.union1d(time[touching], [contact, top, top + hold])
    history = np.interp(knots, [contact, top, top + hold + 1e-9, top + hold + ramp], [0, depth, depth, 0])
    knots, history = knots[np.append(True, np.diff(knots) > 1e-7)], history[np.append(True, np.diff(knots) > 1e-7)]
    force[touching] = np.interp(time[touching], knots, kvfd.Measured(probe, knots - contact, history).response(theta))
    peak = force.max()
    spring = peak / (depth * (1e-3 if drag else rng.uniform(0.05, 0.5)))
    height = path + force / spring + 7e-6
    force += peak * drag * np.gradient(path, time) * ramp / depth
    false = rng.normal() + rng.uniform(-0.1, 0.1) * time / time[-1] + rng.uniform(-0.02, 0.02) * height / depth
    false += ripple * np.sin(2 * np.pi * height / rng.uniform(0.3e-6, 0.8e-6) + rng.uniform(0, 2 * np.pi))
    force += peak * (false + noise * rng.standard_normal(len(time)))
    height += 3e-10 * rng.standard_normal(len(time))
    kinds = zip(("extend", "pause", "retract"), np.cumsum([0, len(parts[0]), len(parts[1])]), parts, strict=True)
    segments = tuple((name, int(first)) for name, first, part in kinds if len(part) and first < len(time))
    return Curve(time, height, force, "height", spring, segments), theta, contact


def pieces(curve):
    """Each segment's kind, time, height and force."""
    firsts = [first for _, first in curve.segments]
    columns = (np.split(values, firsts[1:]) for values in (curve.time, curve.position, curve.force))
    return zip((kind for kind, _ in curve.segments), *columns, strict=True)


def _channel(name, slots, floats):
    lines = [f"{name}.data.file.name=channels/{name}.dat", f"{name}.conversion-set.conversions.base=volts"]
    lines += [f"{name}.data.type={'float' if floats else 'integer'}"]
    if not floats:
        encoder = {"type": "signedinteger", "scaling.offset": 0.0, "scaling.multiplier": 1e-7}
        lines += [f"{name}.data.encoder.{key}={value}" for key, value in encoder.items()]
    for (base, _, _), (slot, factor, unit) in zip([("volts", 0, 0), *slots], slots, strict=False):
        entries = {"defined": "true", "base-calibration-slot": base, "scaling.offset": 0.0}
        entries |= {"scaling.multiplier": factor, "scaling.unit.unit": unit}
        lines += [f"{name}.conversion-set.conversion.{slot}.{key}={value}" for key, value in entries.items()]
    return [f"channel.{line}" for line in lines]


def write_jpk(path, curves, grid=None, calibrated=2, floats=False):
    """`curves` maps a position's number to its curve. `calibrated` counts the deflection's conversions."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        pattern = {}
        if grid:
            pattern = {"back-and-forth": "true", "grid.jlength": grid[0], "grid.ilength": grid[1]}
            pattern |= {"grid.vlength": grid[0] * 2e-6, "grid.ulength": grid[1] * 1e-6}
        text = "".join(f"force-scan-map.position-pattern.{key}={value}\n" for key, value in pattern.items())
        archive.writestr("header.properties", text)
        for index, (number, curve) in enumerate(curves.items()):
            folder = f"index/{index}/" * bool(grid)
            if grid:
                archive.writestr(f"{folder}header.properties", f"force-scan-series.header.position-index={number}\n")
            slots = [("distance", 5e-8, "m"), ("force", curve.spring_constant, "N")][:calibrated]
            for segment, (kind, time, height, force) in enumerate(pieces(curve)):
                entries = {"num-points": len(time), "duration": len(time) * (time[1] - time[0]), "settings.style": kind}
                lines = [f"force-segment-header.{key}={value}" for key, value in entries.items()]
                lines += ["channels.list=vDeflection measuredHeight", *_channel("vDeflection", slots, floats)]
                lines += _channel("measuredHeight", [("nominal", 1e-6, "m")], floats)
                base = f"{folder}segments/{segment}/"
                archive.writestr(f"{base}segment-header.properties", "\n".join(lines))
                volts = {"vDeflection": force / curve.spring_constant / 5e-8, "measuredHeight": -height / 1e-6}
                for name, values in volts.items():
                    data = values.astype(">f4") if floats else np.round(values / 1e-7).astype(">i4")
                    archive.writestr(f"{base}channels/{name}.dat", data.tobytes())
