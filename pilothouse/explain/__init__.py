"""Explains an object's state from what only the running manager knows. It changes nothing."""
