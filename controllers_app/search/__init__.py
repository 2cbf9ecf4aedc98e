"""Searching reconciles, controllers and findings."""
