"""`fitgym fit --model file.py:name`: a user's `Model`, on a stack or on tables."""
