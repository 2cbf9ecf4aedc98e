"""Store the health of objects, and list observed objects in the same table as reconciled ones."""

from typing import Any

from django.core.management.color import no_style
from django.db import migrations, models
from django.db.models import Q

RANKS = [(0, "Failing"), (1, "Well"), (2, "Deselected"), (3, "Deleted"), (4, "Absent")]
HEALTH = [(0, "Degraded"), (1, "Unknown"), (2, "Terminating"), (3, "Progressing"), (4, "Healthy")]
OUTCOMES = ("success", "requeue", "gone", "stale", "terminal", "error", "timeout")
KEPT = "id, api_version, kind, namespace, name, controller_id, last_run_at, outcome, error, next_at"


def link(model: str, *, null: bool = False) -> Any:
    return models.ForeignKey(
        f"controllers_app.{model}", models.CASCADE, null=null, related_name="+", db_index=False
    )


def copy_objects(apps: Any, schema_editor: Any) -> None:
    """Copy the reconciled objects with their ids. Their health is unknown until it is judged."""
    schema_editor.execute(
        f'INSERT INTO controllers_app_trackedobject ({KEPT}, "rank", operator_id, updated_at, '
        "is_gone, health, uid, reasons) "
        f'SELECT {KEPT}, "rank", '
        "(SELECT operator_id FROM controllers_app_controller c WHERE c.id = controller_id), "
        "last_run_at, \"rank\" > 1, 1, '', '[]' FROM controllers_app_reconciledobject"
    )
    connection = schema_editor.connection
    model = apps.get_model("controllers_app", "TrackedObject")
    for statement in connection.ops.sequence_reset_sql(no_style(), [model]):
        schema_editor.execute(statement)
    if connection.vendor == "postgresql":  # A table with pending checks cannot be altered.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("controllers_app", "0014_search_indexes")]

    operations = [
        migrations.AddField(
            "controller", "round_at", models.DateTimeField(editable=False, null=True)
        ),
        migrations.AddField(
            "observedkind", "round_at", models.DateTimeField(editable=False, null=True)
        ),
        migrations.CreateModel(
            "TrackedObject",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("api_version", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("operator", link("operator")),
                ("controller", link("controller", null=True)),
                ("observed", link("observedkind", null=True)),
                ("updated_at", models.DateTimeField()),
                ("is_gone", models.BooleanField(default=False)),
                ("last_run_at", models.DateTimeField(null=True)),
                ("rank", models.IntegerField(choices=RANKS, null=True)),
                (
                    "outcome",
                    models.TextField(choices=[(o, o.title()) for o in OUTCOMES], null=True),
                ),
                ("error", models.TextField()),
                ("next_at", models.DateTimeField(null=True)),
                ("judged_at", models.DateTimeField(null=True)),
                ("health", models.IntegerField(choices=HEALTH, default=1)),
                ("uid", models.TextField(default="")),
                ("reasons", models.JSONField(default=list)),
                ("facts", models.JSONField(null=True)),
            ],
            options={
                "ordering": ["namespace", "name", "id"],
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=["name", "namespace", "controller"], name="tracked_object_key"
                    ),
                    models.UniqueConstraint(
                        fields=["name", "namespace", "observed"],
                        condition=Q(observed__isnull=False),
                        name="observed_object_key",
                    ),
                ],
                "indexes": [
                    models.Index(
                        fields=[
                            *("controller", "observed", "kind", "is_gone", "health", "judged_at"),
                            *("operator", "namespace", "name"),
                        ],
                        name="tracked_object_health",
                    )
                ],
            },
        ),
        migrations.RunPython(copy_objects),
        migrations.DeleteModel("ReconciledObject"),
    ]
