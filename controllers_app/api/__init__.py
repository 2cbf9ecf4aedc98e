"""This app's REST API. The docstrings of its views are published as the API's documentation."""
