"""One Django permission per action, the same for pages, the API and the admin."""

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
    """Whether the group of that name has the permission from the start, as a grant of it does."""
    if permission in _OPERATORS_ONLY:
        return role == OPERATOR
    app, _, codename = permission.partition(".")
    return app in APPS and codename.startswith("view_")
