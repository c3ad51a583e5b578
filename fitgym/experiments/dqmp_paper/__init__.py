"""The simulations of the DQMP paper, beside its figures and the Cramér-Rao bound."""
