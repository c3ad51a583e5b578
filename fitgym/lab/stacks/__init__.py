"""Stacks of images in, parameter images out."""
