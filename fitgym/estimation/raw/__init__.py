"""One raw curve: its contact point, baseline and noise in both channels, fitted together with the material."""
