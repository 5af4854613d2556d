"""Every feature through every interface, at three sizes: CPU time and peak memory (Linux)."""
