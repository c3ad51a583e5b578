"""Numerical methods: arrays in, results out."""
