"""Cleaning, deadbands and `watch`, on recordings as plants keep them."""
