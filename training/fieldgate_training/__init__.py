"""Offline training: from a problem file to a bundle."""
