"""The error for start-up problems that the user can fix."""


class StartupError(Exception):
    """A problem that stops a command.

    Its text, with the cause and the fix, is all the user sees.
    """
