"""Benchmarks of the E-PINN: its quality, its speed, and the paper's tables."""
