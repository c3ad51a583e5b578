"""Curve fitting as an environment, for any model with k parameters."""
