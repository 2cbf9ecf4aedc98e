"""The one error that start-up raises for something the user can mend."""


class StartupError(Exception):
    """Its text is the whole message for the user: the cause and, where known, the fix."""
