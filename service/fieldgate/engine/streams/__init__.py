"""Streams: each source's state, kept where every worker and replica finds it."""
