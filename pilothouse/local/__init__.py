"""Runs a Kubernetes control plane and Redis on this machine, and manages the data folder."""
