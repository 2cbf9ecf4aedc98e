"""The Django permissions. An action needs the same one on a page, in the API and in the admin."""

READ = "controllers_app.view_controller"
READ_LOGS = "controllers_app.view_logs"
PAUSE = "controllers_app.pause_controller"
RESUME = "controllers_app.resume_controller"
FORGET = "controllers_app.forget_controller"
ACKNOWLEDGE = "controllers_app.acknowledge_finding"
RECONCILE = "controllers_app.reconcile_controller"

VIEWER, OPERATOR = "viewer", "operator"
APPS = ("controllers_app", "webhooks_app")
_OPERATORS_ONLY = {READ_LOGS, PAUSE, RESUME, RECONCILE, FORGET, ACKNOWLEDGE}


def is_given_to(role: str, permission: str) -> bool:
    """Return whether the role has the permission by default, as a group or as a grant."""
    if permission in _OPERATORS_ONLY:
        return role == OPERATOR
    app, _, codename = permission.partition(".")
    return app in APPS and codename.startswith("view_")
