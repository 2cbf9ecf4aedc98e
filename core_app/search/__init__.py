"""The search language of the history pages, which the API's filters are terms of too."""
