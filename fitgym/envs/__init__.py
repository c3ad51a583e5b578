"""The environments. Make them with `gymnasium.make` or `gymnasium.make_vec`."""
