"""A gate of named sensors: its inputs by name, and its verdicts."""
