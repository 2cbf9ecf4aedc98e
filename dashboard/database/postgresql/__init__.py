"""Django's PostgreSQL backend with a read timeout. Django loads it from the module `base`."""
