"""The search language of the history pages. The API's filters use the same fields."""
