"""The gate for sensors on an even grid, one frame at a time."""
