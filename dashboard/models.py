"""Credentials other than passwords, stored as digests."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.TextField()
    digest = models.TextField(unique=True)
    prefix = models.TextField()  # enough of a generated token to recognise it by
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    # From admin.token or PILOTHOUSE_ADMIN_TOKEN. Its user is the admin, under whatever name.
    made_at_start = models.BooleanField(default=False, db_default=False)

    class Meta:
        ordering = ["-created_at", "-id"]
        verbose_name = "API token"

    def __str__(self) -> str:
        return self.name


class LoginLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.TextField(unique=True)
    expires_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
