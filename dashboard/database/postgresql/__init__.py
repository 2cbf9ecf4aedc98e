"""Django's PostgreSQL backend, with a limit on waiting. Django finds it in `base`."""
