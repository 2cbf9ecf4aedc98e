"""Code that the pages and the API of all apps share. This app has no tables."""
