"""Plain tests of residuals, beside those that the graphs make."""
