"""The HTML reports that are written beside bundles."""
