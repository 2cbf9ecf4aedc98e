"""The URLs of this app's pages."""

from django.urls import path

from controllers_app.fleet.forgetting import forget_controller, forget_manager, forget_operator
from controllers_app.models import Controller, Manager, Operator
from controllers_app.pages import (
    acknowledging,
    audit,
    conflicts,
    controllers,
    deploys,
    findings,
    forgetting,
    history,
    objects,
    pausing,
)

urlpatterns = [
    path("controllers/", controllers.controller_list, name="controllers"),
    path("controllers/<int:pk>/", controllers.controller_detail, name="controller"),
    path("controllers/<int:pk>/pause/", pausing.pause, name="pause"),
    path("controllers/<int:pk>/reconcile/", pausing.reconcile_now, name="reconcile-now"),
    path("pauses/<int:pk>/resume/", pausing.resume, name="resume"),
    *(
        path(
            f"{name}s/<int:pk>/forget/",
            forgetting.forget,
            {"model": model, "action": action},
            f"forget-{name}",
        )
        for name, model, action in (
            ("controller", Controller, forget_controller),
            ("manager", Manager, forget_manager),
            ("operator", Operator, forget_operator),
        )
    ),
    path("conflicts/", conflicts.conflict_list, name="conflicts"),
    path("findings/", findings.finding_list, name="findings"),
    path("findings/<int:pk>/", findings.finding_detail, name="finding"),
    path("findings/<int:pk>/acknowledge/", acknowledging.acknowledge, name="acknowledge"),
    path("findings/<int:pk>/withdraw/", acknowledging.withdraw, name="withdraw"),
    path("objects/", objects.object_list, name="objects"),
    path("deploys/", deploys.deploy_list, name="deploys"),
    path("deploys/<int:pk>/", deploys.deploy_detail, name="deploy"),
    path("history/", history.history, name="history"),
    path("history/changes/", history.change_history, name="changes"),
    path("history/<int:pk>/", history.reconcile_detail, name="reconcile"),
    path("audit/", audit.audit_log, name="audit"),
]
