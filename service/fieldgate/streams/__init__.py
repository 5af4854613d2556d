"""Frames in order, each judged with those before it. Gates and E-PINNs share this."""
