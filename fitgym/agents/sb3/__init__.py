"""Stable-Baselines3 behind the Agent interface."""
