"""Benchmarks of the HTTP service, on loopback, with wrk."""
