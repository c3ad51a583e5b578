"""From one raw curve to its parameters, with the contact point and the baseline fitted jointly."""
