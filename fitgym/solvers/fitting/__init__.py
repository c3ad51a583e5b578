"""The parts of a search for the k parameters of any curve model."""
