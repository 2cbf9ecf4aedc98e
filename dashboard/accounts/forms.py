"""The admin's forms for users and grants."""

from django import forms
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import User

from controllers_app.models import Operator
from core_app.validation import ActionError
from dashboard.accounts import usernames
from dashboard.models import Grant
from pilothouse.reports.wording import listed


def _free_name(form: "forms.ModelForm[User]") -> str:
    name: str = form.cleaned_data["username"]
    try:
        usernames.check_is_free(name, form.instance.pk)
    except ActionError as error:
        raise forms.ValidationError(str(error)) from None
    return name


class AddUserForm(auth_forms.AdminUserCreationForm[User]):
    def clean_username(self) -> str:
        return _free_name(self)


class ChangeUserForm(auth_forms.UserChangeForm[User]):
    def clean_username(self) -> str:
        return _free_name(self)


class GrantForm(forms.ModelForm[Grant]):
    class Meta:
        model = Grant
        fields = ["operator", "role", "group", "user"]
        help_texts = {
            "operator": "Its name, such as shop for shop@east. A grant covers every cluster.",
            "user": "Choose a group or a user, but not both.",
        }

    def clean_operator(self) -> str:
        """Refuse `shop@east`. A grant on `shop` covers every cluster, and not only `east`."""
        typed: str = self.cleaned_data["operator"]
        name, _, cluster = typed.partition("@")
        if not (name and cluster):
            return typed
        rows = Operator.objects.filter(name=name, retired_at=None).exclude(cluster=None)
        known = sorted(rows.values_list("cluster__name", flat=True))
        today = f" (today: {listed(known, 5)})" if known else ""
        raise forms.ValidationError(
            f"A grant cannot be limited to the cluster {cluster}. It covers {name} on every "
            f"cluster, now and later{today}. If you want that, enter {name}. To keep {cluster} "
            "apart, run the operator there with a --name of its own, and grant that name."
        )
