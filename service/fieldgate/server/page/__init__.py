"""The page, and the calls that exist for it alone."""
