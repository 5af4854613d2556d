"""A recording with a flag and an estimate for each reading."""
