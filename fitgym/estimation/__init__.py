"""A model and curves in, one Dataset out: the fits, their intervals and their status."""
