"""Thresholds, the error bound, and the report on a trained gate."""
