"""Built-in problems: each writes its data and an ordinary problem file."""
