"""The error for start-up problems that the user can fix."""


class StartupError(Exception):
    """A problem that stops a command.

    The user sees only the error's text, so it must give the cause and the fix.
    """
