"""API tokens, sign-in links, grants and single sign-on identities."""

from django.contrib.auth.models import Group, User
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from core_app import permissions
from dashboard.notifications import models as _notifications  # noqa: F401 - registers the models


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.TextField()
    digest = models.TextField(unique=True)
    prefix = models.TextField()  # The start of a generated secret, by which people recognise it.
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    # True for the token from admin.token or PILOTHOUSE_ADMIN_TOKEN. It identifies the admin user,
    # who may have been renamed.
    made_at_start = models.BooleanField(default=False)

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


class Grant(models.Model):
    """Gives a group or a user a role on one operator.

    A grant refers to the operator by name, so it can be created before the operator first runs.
    """

    class Role(models.TextChoices):
        VIEWER = permissions.VIEWER, permissions.VIEWER
        OPERATOR = permissions.OPERATOR, permissions.OPERATOR

    operator = models.CharField(
        max_length=253,
        validators=[RegexValidator(r"\A[-a-z0-9]+\Z", "An operator's name has a-z, 0-9 and '-'.")],
        help_text="Its name, as the Controllers page shows it.",
    )
    role = models.CharField(
        max_length=20,
        choices=Role,
        default=Role.VIEWER,
        help_text="The rights of the group of that name, on this operator only.",
    )
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="grants")
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="grants")

    class Meta:
        ordering = ["operator", "id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(group__isnull=True, user__isnull=False)
                | Q(group__isnull=False, user__isnull=True),
                name="grant_one_holder",
                violation_error_message="Choose either a group or a user.",
            ),
            models.UniqueConstraint(fields=["group", "operator"], name="grant_group_key"),
            models.UniqueConstraint(fields=["user", "operator"], name="grant_user_key"),
        ]

    def __str__(self) -> str:
        holder = f"group {self.group}" if self.group_id else f"user {self.user}"
        return f"{self.role} on {self.operator} to {holder}"


class Identity(models.Model):
    """Links a user to an issuer and a subject. Names and e-mail addresses are never matched."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()
    # The time of the user's last sign-on, or None if the user was then in no mapped group.
    confirmed_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_key")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"
