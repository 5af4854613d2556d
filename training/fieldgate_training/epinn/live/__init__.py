"""A filter that follows a live plant by its fitted equations."""
