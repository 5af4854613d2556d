"""The methods that fit the unknowns and the network."""
