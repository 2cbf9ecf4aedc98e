"""The commands without Django: `conflicts`, `crds`, `init`, `manifests`, `run --no-dashboard`."""
