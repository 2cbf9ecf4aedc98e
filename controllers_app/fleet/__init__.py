"""Tracks managers and their clusters, and works out the live state of controllers and pauses."""
