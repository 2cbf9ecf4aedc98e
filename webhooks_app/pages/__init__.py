"""The HTML pages about webhooks."""
