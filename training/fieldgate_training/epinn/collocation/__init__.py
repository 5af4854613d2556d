"""Collocation: splines that are fitted to the readings and the equations at once."""
