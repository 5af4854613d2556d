"""The gate's quality and speed."""
