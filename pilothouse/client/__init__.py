"""The Kubernetes client that handlers are given, and the recording of each run's writes."""
