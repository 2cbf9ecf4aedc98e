"""Reading and checking what users give us: addresses, durations and YAML files."""
