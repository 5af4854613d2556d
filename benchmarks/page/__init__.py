"""What the page costs its server."""
