"""The mechanics of GridWorld and CartPoleTrack."""
