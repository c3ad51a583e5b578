"""The release, which stored results name."""

__version__ = "0.2.0"
SETTINGS_VERSION = 2
"""Of `settings.json`. Version 2 has more options."""
