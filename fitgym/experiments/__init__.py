"""Demonstrations, and the runs that make what the package ships."""
