"""The experiments of the AQP paper, with its comparators."""
