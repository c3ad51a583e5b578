"""DQMP: a search for model parameters, guided by a learned reward."""
