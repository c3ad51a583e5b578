"""Errors that the command reports without a traceback, besides ValueError and OSError."""


class SolveError(RuntimeError):
    """A program has no trustworthy solution. `status` is "infeasible", "unbounded", "inaccurate" or "timed-out"."""

    def __init__(self, status: str, detail: str = "") -> None:
        super().__init__(status, detail)
        self.status = status

    def __str__(self) -> str:
        return f"the solve ended {': '.join(filter(None, self.args))}"
