"""AQP: planning by quadratic and linear programs."""
