"""fitgym's own errors and warnings. All else is ValueError or OSError."""


class SolveError(RuntimeError):
    """A solver found no trustworthy solution.

    Args:
        status: "infeasible", "unbounded", "inaccurate", "timed-out" or "unconverged". It is an attribute too.
        detail: The cause, for the message.
    """

    def __init__(self, status: str, detail: str = "") -> None:
        super().__init__(status, detail)
        self.status = status

    def __str__(self) -> str:
        return f"the solve ended {': '.join(filter(None, self.args))}"


class FitWarning(UserWarning):
    """Some results are NaN or infinite, and the message says why."""


class LearningWarning(UserWarning):
    """An agent ended its learning no better than a random policy."""
