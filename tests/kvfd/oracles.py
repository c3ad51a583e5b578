"""Answers that share no code with the package: high-precision quadrature and closed forms."""

import mpmath as mp
import numpy as np
from scipy.special import gamma

mp.mp.dps = 30


def modulus_integral(theta, t, start, end, rate):
    """The integral of E(t - u) rate(u) du from start to end."""
    modulus, alpha, tau = map(mp.mpf, map(float, theta))
    t, power = mp.mpf(t), 1 - alpha
    # In w = (t - u)**(1 - alpha) the kernel's singularity is gone.
    lags = [t - end + (end - start) * share for share in (0, 1e-9, 1e-6, 1e-3, 0.1, 1)]
    viscous = mp.quad(lambda w: rate(min(max(t - w ** (1 / power), start), end)), [lag**power for lag in lags])
    return modulus * (mp.quad(rate, [start, end]) + tau**alpha * viscous / mp.gamma(2 - alpha))


def bonded_force(theta, probe, corners, depths, t, until=None):
    """C times the integral of E(t - u) d(depth**n), up to `until`, for a depth linear between corners."""
    n, total = mp.mpf(probe.exponent), 0
    for t0, t1, h0, h1 in zip(corners, corners[1:], depths, depths[1:], strict=False):
        end, speed = min(mp.mpf(t1), t if until is None else until), (mp.mpf(h1) - h0) / (mp.mpf(t1) - t0)
        if end > t0 and speed:

            def rate(u, t0=t0, h0=h0, speed=speed):
                return n * max(h0 + speed * (u - t0), 0) ** (n - 1) * speed

            total += modulus_integral(theta, t, mp.mpf(t0), end, rate)
    return float(probe.coefficient * total)


def ting_force(theta, probe, depth, ramp, t):
    """Ting's force on a symmetric triangle, with t1 found by bisection."""
    modulus, alpha, tau = map(mp.mpf, map(float, theta))

    def integral(lag):
        return modulus * (lag + tau**alpha * lag ** (1 - alpha) / mp.gamma(2 - alpha))

    low, high = mp.mpf(0), mp.mpf(ramp)
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if integral(t - middle) > 2 * integral(mp.mpf(t) - ramp) else (low, middle)
    return bonded_force(theta, probe, [0, ramp], [0, depth], t, until=low)


def creep_depth(theta, probe, force, ramp, t):
    """Ramp creep from the Mittag-Leffler function's spectrum on the real axis."""
    modulus, alpha, tau = map(mp.mpf, map(float, theta))

    def ramp_response(lag):
        # Substituting for the spectrum's peak leaves a bounded integrand over an angle.
        def crept(angle):
            x = lag / tau * (mp.sin(angle) / abs(mp.sin(alpha * mp.pi - angle))) ** (1 / alpha)
            return x / 2 if x < 1e-14 else 1 - 1 / x if x > 100 else 1 + mp.expm1(-x) / x

        knee = mp.atan2(mp.sin(alpha * mp.pi), (lag / tau) ** alpha + mp.cos(alpha * mp.pi))
        points = sorted({*mp.linspace(0, knee, 5), *mp.linspace(knee, alpha * mp.pi, 5)})
        return lag * mp.quad(crept, points) / (alpha * mp.pi)

    t = mp.mpf(t)
    load = force / ramp * (ramp_response(t) - (ramp_response(t - ramp) if t > ramp else 0))
    return float((load / (modulus * probe.coefficient)) ** (1 / mp.mpf(probe.exponent)))


def spring_bed_force(theta, probe, times, depth, springs=600):
    """A dense bed of KVFD springs that cannot pull, stepped with the whole history kept. Starts at rest."""
    modulus, alpha, tau = theta
    n = probe.exponent
    edges = np.linspace(0, depth.max() ** (n - 1), springs + 1)
    heights = ((edges[1:] + edges[:-1]) / 2) ** (1 / (n - 1))
    moves, forces = np.zeros((len(times), springs)), np.zeros(len(times))
    for i in range(1, len(times)):
        lags = times[i] - times[: i + 1]
        stiffness = modulus * (
            1 - tau**alpha * np.diff(lags ** (1 - alpha)) / np.diff(times[: i + 1]) / gamma(2 - alpha)
        )
        held = stiffness[:-1] @ moves[1:i]
        moves[i] = np.maximum(depth[i] - heights - moves.sum(axis=0), -held / stiffness[-1])
        forces[i] = n * edges[1] * (held + stiffness[-1] * moves[i]).sum()
    return probe.coefficient * forces
