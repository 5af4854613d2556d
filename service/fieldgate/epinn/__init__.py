"""The E-PINN at run time: a field with error bars, and a check of point readings against it."""
