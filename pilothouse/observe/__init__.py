"""Follows operators that run elsewhere, by watching their objects and scraping their metrics."""
