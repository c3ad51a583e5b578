"""The 35 least-squares problems of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981), written from their formulas."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import arange, array, cos, exp, r_, sin, sqrt


class Problem(NamedTuple):
    name: str
    residuals: Callable
    start: np.ndarray
    least_ss: float
    """The published minimum, to about six digits."""


def numbers(text: str) -> np.ndarray:
    return array(text.split(), float)


BARD = numbers("14 18 22 25 29 32 35 39 37 58 73 96 134 210 439") / 100
GAUSSIAN = numbers("9 44 175 540 1295 2420 3521 3989 3521 2420 1295 540 175 44 9") / 1e4
MEYER = numbers("34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872")
KOWALIK_Y = numbers("1957 1947 1735 1600 844 627 456 342 323 235 246") / 1e4
KOWALIK_U = numbers("4 2 1 0.5 0.25 0.167 0.125 0.1 0.0833 0.0714 0.0625")
OSBORNE_1 = numbers("""844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 478 467
    457 448 438 431 424 420 414 411 406""")
OSBORNE_2 = numbers("""1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626 651 724 649 649 694
    644 624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562 607 653 672 708 633 668 645 632 591 559
    597 625 739 710 729 720 636 581 428 292 162 98 54""")
GRID = arange(1, 11) / 11


def rosenbrock(p):
    return r_[10 * (p[1::2] - p[::2] ** 2), 1 - p[::2]]


def freudenstein_roth(p):
    return r_[-13 + p[0] + ((5 - p[1]) * p[1] - 2) * p[1], -29 + p[0] + ((p[1] + 1) * p[1] - 14) * p[1]]


def jennrich_sampson(p, i=arange(1, 11)):
    return 2 + 2 * i - exp(i * p[0]) - exp(i * p[1])


def helical_valley(p):
    turn = np.arctan(p[1] / p[0]) / (2 * np.pi) + 0.5 * (p[0] < 0)
    return r_[10 * (p[2] - 10 * turn), 10 * (np.hypot(p[0], p[1]) - 1), p[2]]


def bard(p, u=arange(1, 16)):
    return BARD - p[0] - u / ((16 - u) * p[1] + np.minimum(u, 16 - u) * p[2])


def gulf(p, t=arange(1, 11) / 100):
    return exp(-(np.abs(25 + (-50 * np.log(t)) ** (2 / 3) - p[1]) ** p[2]) / p[0]) - t


def box(p, t=arange(1, 11) / 10):
    return exp(-t * p[0]) - exp(-t * p[1]) - p[2] * (exp(-t) - exp(-10 * t))


def powell_singular(p):
    a, b, c, d = p.reshape(-1, 4).T
    return r_[a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2]


def wood(p):
    a, b, c, d = p
    return r_[10 * (b - a**2), 1 - a, sqrt(90) * (d - c**2), 1 - c, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)]


def kowalik_osborne(p, u=KOWALIK_U):
    return KOWALIK_Y - p[0] * (u**2 + u * p[1]) / (u**2 + u * p[2] + p[3])


def brown_dennis(p, t=arange(1, 21) / 5):
    return (p[0] + t * p[1] - exp(t)) ** 2 + (p[2] + p[3] * sin(t) - cos(t)) ** 2


def osborne_1(p, t=10 * arange(33)):
    return OSBORNE_1 / 1000 - p[0] - p[1] * exp(-t * p[3]) - p[2] * exp(-t * p[4])


def biggs(p, t=arange(1, 14) / 10):
    target = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return p[2] * exp(-t * p[0]) - p[3] * exp(-t * p[1]) + p[5] * exp(-t * p[4]) - target


def osborne_2(p, t=arange(65) / 10):
    return OSBORNE_2 / 1000 - p[0] * exp(-t * p[4]) - exp(-((t[:, None] - p[8:]) ** 2) * p[5:8]) @ p[1:4]


def watson(p, t=arange(1, 30) / 29):
    polynomial = np.polynomial.Polynomial(p)
    return r_[polynomial.deriv()(t) - polynomial(t) ** 2 - 1, p[0], p[1] - p[0] ** 2 - 1]


def penalty_2(p, i=arange(2, 11)):
    pairs = exp(p[1:] / 10) + exp(p[:-1] / 10) - exp(i / 10) - exp((i - 1) / 10)
    return r_[p[0] - 0.2, sqrt(1e-5) * r_[pairs, exp(p[1:] / 10) - exp(-0.1)], arange(10, 0, -1) @ p**2 - 1]


def variably_dimensioned(p):
    total = arange(1, 11) @ (p - 1)
    return r_[p - 1, total, total**2]


def boundary_value(p):
    return 2 * p - r_[0, p[:-1]] - r_[p[1:], 0] + (p + GRID + 1) ** 3 / (2 * 11**2)


def integral_equation(p):
    return p + (np.minimum.outer(GRID, GRID) * (1 - np.maximum.outer(GRID, GRID))) @ (p + GRID + 1) ** 3 / 22


def broyden_banded(p):
    band = np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)
    return p * (2 + 5 * p**2) + 1 - band @ (p * (1 + p))


def chebyquad(p):
    integrals = [0 if degree % 2 else -1 / (degree**2 - 1) for degree in range(1, 9)]
    return np.polynomial.chebyshev.chebvander(2 * p - 1, 8).mean(axis=0)[1:] - integrals


PROBLEMS = [
    Problem(name, residuals, array(start, float), least_ss)
    for name, residuals, start, least_ss in [
        ("Rosenbrock", rosenbrock, [-1.2, 1], 0),
        ("Freudenstein and Roth", freudenstein_roth, [0.5, -2], 0),
        ("Powell badly scaled", lambda p: r_[1e4 * p[0] * p[1] - 1, exp(-p).sum() - 1.0001], [0, 1], 0),
        ("Brown badly scaled", lambda p: r_[p[0] - 1e6, p[1] - 2e-6, p[0] * p[1] - 2], [1, 1], 0),
        ("Beale", lambda p: r_[1.5, 2.25, 2.625] - p[0] * (1 - p[1] ** arange(1, 4)), [1, 1], 0),
        ("Jennrich and Sampson", jennrich_sampson, [0.3, 0.4], 124.362),
        ("Helical valley", helical_valley, [-1, 0, 0], 0),
        ("Bard", bard, [1, 1, 1], 8.21487e-3),
        (
            "Gaussian",
            lambda p: p[0] * exp(-p[1] * (arange(7, -8, -1) / 2 - p[2]) ** 2 / 2) - GAUSSIAN,
            [0.4, 1, 0],
            1.12793e-8,
        ),
        ("Meyer", lambda p: p[0] * exp(p[1] / (arange(50, 130, 5) + p[2])) - MEYER, [0.02, 4000, 250], 87.9458),
        ("Gulf", gulf, [5, 2.5, 0.15], 0),
        ("Box", box, [0, 10, 20], 0),
        ("Powell singular", powell_singular, [3, -1, 0, 1], 0),
        ("Wood", wood, [-3, -1, -3, -1], 0),
        ("Kowalik and Osborne", kowalik_osborne, [0.25, 0.39, 0.415, 0.39], 3.07505e-4),
        ("Brown and Dennis", brown_dennis, [25, 5, -5, -1], 85822.2),
        ("Osborne 1", osborne_1, [0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5),
        ("Biggs EXP6", biggs, [1, 2, 1, 1, 1, 1], 0),
        ("Osborne 2", osborne_2, [1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], 4.01377e-2),
        ("Watson", watson, [0] * 9, 1.39976e-6),
        ("Extended Rosenbrock", rosenbrock, [-1.2, 1] * 5, 0),
        ("Extended Powell singular", powell_singular, [3, -1, 0, 1] * 3, 0),
        ("Penalty I", lambda p: r_[sqrt(1e-5) * (p - 1), p @ p - 0.25], arange(1, 11), 7.08765e-5),
        ("Penalty II", penalty_2, [0.5] * 10, 2.93660e-4),
        ("Variably dimensioned", variably_dimensioned, 1 - arange(1, 11) / 10, 0),
        ("Trigonometric", lambda p: 10 - cos(p).sum() + arange(1, 11) * (1 - cos(p)) - sin(p), [0.1] * 10, 0),
        ("Brown almost-linear", lambda p: r_[p[:-1] + p.sum() - 11, p.prod() - 1], [0.5] * 10, 0),
        ("Discrete boundary value", boundary_value, GRID * (GRID - 1), 0),
        ("Discrete integral equation", integral_equation, GRID * (GRID - 1), 0),
        ("Broyden tridiagonal", lambda p: (3 - 2 * p) * p - r_[0, p[:-1]] - 2 * r_[p[1:], 0] + 1, [-1] * 10, 0),
        ("Broyden banded", broyden_banded, [-1] * 10, 0),
        ("Linear, full rank", lambda p: r_[p, np.zeros(10)] - p.sum() / 10 - 1, [1] * 10, 10),
        ("Linear, rank 1", lambda p: arange(1, 21) * (arange(1, 11) @ p) - 1, [1] * 10, 380 / 82),
        (
            "Linear, rank 1, with zeros",
            lambda p: r_[0, arange(1, 19) * (arange(2, 10) @ p[1:-1]), 0] - 1,
            [1] * 10,
            454 / 74,
        ),
        ("Chebyquad", chebyquad, arange(1, 9) / 9, 3.51687e-3),
    ]
]
LOCAL_MINIMA = {
    "Freudenstein and Roth": 48.9842,
    "Bard": 17.4286,
    "Kowalik and Osborne": 1.02734e-3,
    "Biggs EXP6": 5.65565e-3,
    "Brown almost-linear": 1.0,
}
"""The others that the paper lists."""


def starts(problem: Problem) -> list[np.ndarray]:
    """1, 10 and 100 times the standard start. Where that is zero, the later ones are all 10 and all 100."""
    return [problem.start, *(factor * (problem.start + (not problem.start.any())) for factor in (10, 100))]


def reaches(residual_ss: float, minimum: float) -> bool:
    return bool(residual_ss <= minimum * (1 + 1e-4) + 1e-10)
