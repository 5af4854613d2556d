"""The two-stage gate at run time."""
