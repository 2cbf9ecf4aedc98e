"""The commands that need no dashboard: `conflicts`, `manifests` and `run --no-dashboard`."""
