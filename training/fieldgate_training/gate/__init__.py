"""Training a gate: the autoencoder, the physics score and the Bayesian CNN."""
