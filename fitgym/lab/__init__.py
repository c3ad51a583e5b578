"""From curves and files to parameters and plots."""
