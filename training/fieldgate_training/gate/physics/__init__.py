"""The declared equations and conditions, and how far a frame is from them."""
