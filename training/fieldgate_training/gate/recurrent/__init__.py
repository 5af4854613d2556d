"""The recurrent physics autoencoder for streams, and how it learns. Start at `step.py`."""
