"""The release, which stored results name."""

__version__ = "0.2.0"
