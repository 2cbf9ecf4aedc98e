"""Records an operator's registrations, and decides what is served when they conflict."""
