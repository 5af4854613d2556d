"""Stage 2: the label of a frame, and how sure it is."""
