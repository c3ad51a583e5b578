"""A picture of one episode: its curves, and its path through parameter space."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fitgym.common.arrays import Floats
from fitgym.common.priors import LogUniform
from fitgym.solvers.fitting.function_model import FunctionModel
from fitgym.solvers.fitting.model import CurveModel


class EpisodeView:
    def __init__(self, model: CurveModel) -> None:
        self._model = model
        self._prior = model.bounds if isinstance(model, FunctionModel) else model.prior
        figure = Figure(figsize=(12, 3.6), dpi=80)
        self._canvas = FigureCanvasAgg(figure)
        figure.subplots_adjust(left=0.06, right=0.98, bottom=0.15, top=0.82, wspace=0.3)
        self._curves, *planes = figure.subplots(1, 3)
        self._curves.set(xlabel=model.labels[0], ylabel=model.labels[1])
        self._measured = self._curves.plot([], [], ".", color="0.6", markersize=4, label="measured")[0]
        self._first = self._curves.plot([], [], ":", color="C0", label="start")[0]
        self._current = self._curves.plot([], [], color="C3", label="current")[0]
        self._title = figure.text(0.06, 0.94, "", fontsize=10 if len(model.prior) <= 6 else 7.5, parse_math=False)
        k = len(model.prior)
        self._pairs = [(0, 1 % k), (k - 1, 1 % k)]
        self._marks = []
        for axes, pair in zip(planes, self._pairs, strict=True):
            for side, index in zip("xy", pair, strict=True):
                name, bound = list(self._prior.bounds.items())[index]
                scale = "log" if isinstance(bound, LogUniform) else "linear"
                axes.set(**{f"{side}scale": scale, f"{side}lim": (bound.low, bound.high), f"{side}label": name})
            styles = [("-", "C0", 1), ("s", "C0", 5), ("*", "k", 13), ("o", "C3", 6)]
            self._marks.append([axes.plot([], [], mark, color=color, ms=size)[0] for mark, color, size in styles])
        path, _, truth, _ = self._marks[0]
        handles = [self._measured, self._first, self._current, path, truth]
        labels = ["measured", "start", "current", "path", "truth, if simulated"]
        figure.legend(handles, labels, loc="upper right", bbox_to_anchor=(1, 0.94), ncols=5, frameon=False)

    def frame(self, curve: Floats, path: Floats, truth: Floats) -> NDArray[np.uint8]:
        """An RGB image. `path` (steps + 1, k) and `truth` (k,), which may be NaN, are the prior's parameters."""
        x = self._model.x
        first, current = self._model.response(path[[0, -1]])
        if isinstance(self._model, FunctionModel):
            path = self._model.theta(path)
            truth = self._model.theta(truth)
        self._measured.set_data(x, curve)
        self._first.set_data(x, first)
        self._current.set_data(x, current)
        # The scale follows the measured curve, so that it holds still through an episode.
        low, high = min(curve.min(), 0), max(curve.max(), 0)
        self._curves.set(xlim=(x.min(), x.max()), ylim=(low - 0.1 * (high - low), high + 0.3 * (high - low)))
        for marks, pair in zip(self._marks, self._pairs, strict=True):
            for mark, points in zip(marks, (path, path[:1], truth[None], path[-1:]), strict=True):
                mark.set_data(*points[:, pair].T)
        values = ", ".join(
            f"{name} = {value:.4g}" for name, value in zip(self._model.prior.names, path[-1], strict=True)
        )
        self._title.set_text(f"step {len(path) - 1}: {values}")
        self._canvas.draw()  # type: ignore[no-untyped-call]
        return np.array(self._canvas.buffer_rgba())[..., :3].copy()  # type: ignore[no-untyped-call]
