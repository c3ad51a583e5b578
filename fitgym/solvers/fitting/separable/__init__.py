"""Least squares and the posterior for curves that are an amplitude times a shape in two parameters."""
