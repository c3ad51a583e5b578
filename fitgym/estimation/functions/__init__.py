"""Fitting any function `f(x, *params)`: `curve_fit`, and `fit` for a `Model`."""
