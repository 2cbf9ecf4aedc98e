"""Two releases of one operator, of which the second is bad."""
