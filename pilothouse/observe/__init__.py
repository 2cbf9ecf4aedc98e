"""Operators that run elsewhere: their objects are watched, and their metrics read."""
