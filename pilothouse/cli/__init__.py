"""The commands that need no Django, and the code that loads operators."""
