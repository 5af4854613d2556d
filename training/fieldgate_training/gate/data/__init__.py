"""Reading, screening and splitting the data that a gate is trained on."""
