"""Finding the frames of a grid in arrays, in tables and in folders."""
