"""The processes of one server, and what they share. None of it needs a disk."""
