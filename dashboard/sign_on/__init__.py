"""Single sign-on with an OpenID Connect provider. Only `flow` imports the library."""
