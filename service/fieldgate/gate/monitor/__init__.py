"""Stage 1 for named sensors, and the tests over time for either layout. Start at `monitor.py`."""
