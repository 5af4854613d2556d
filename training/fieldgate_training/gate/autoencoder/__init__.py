"""Stage 1: whether a frame is sound and familiar."""
