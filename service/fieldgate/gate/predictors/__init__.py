"""What each sensor should read, and how surely."""
