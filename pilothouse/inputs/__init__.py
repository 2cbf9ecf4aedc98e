"""Reads and validates user input: addresses, durations and YAML files."""
