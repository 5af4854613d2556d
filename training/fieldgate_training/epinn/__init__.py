"""Fitting an E-PINN: an equation, its unknowns and a noise model, from point readings."""
