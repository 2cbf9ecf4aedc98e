"""The arguments and results of an operator's functions, and the code that calls them safely."""
