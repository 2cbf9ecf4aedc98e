"""Explains an object's state, using facts that only the running manager has. It only reads."""
