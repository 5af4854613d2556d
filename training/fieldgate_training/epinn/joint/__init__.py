"""The paper's own method: a tanh network and the unknowns, trained together with Adam."""
