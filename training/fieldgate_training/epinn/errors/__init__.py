"""The noise, the standard errors, and the checks that a fit must pass."""
