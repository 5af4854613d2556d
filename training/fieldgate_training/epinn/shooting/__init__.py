"""Shooting: the equations are solved for each trial value of the unknowns."""
