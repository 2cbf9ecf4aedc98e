"""The search fields and list filters of this app's models."""
