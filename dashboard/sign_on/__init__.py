"""Single sign-on with an OpenID Connect provider. Only `flow` imports mozilla-django-oidc."""
