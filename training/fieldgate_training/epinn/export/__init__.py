"""From a fit to its graph and its report."""
