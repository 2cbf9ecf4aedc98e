"""An operator's own functions: what they are given, what they may answer, and calling them."""
