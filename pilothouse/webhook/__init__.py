"""Serves admission and conversion webhooks over TLS, and installs their configurations."""
