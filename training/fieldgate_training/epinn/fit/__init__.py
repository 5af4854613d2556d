"""The default fit: its starts, its search among them, and its rival hypotheses."""
