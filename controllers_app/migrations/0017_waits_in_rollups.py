"""Count waits in the roll-ups, and let the indexes of reconciles tell a wait from an error."""

from django.db import migrations, models

from core_app.migrating import Batch

INDEXES = {
    "reconcile_time": "started_at id controller outcome kind namespace waiting",
    "reconcile_controller": "controller started_at id outcome kind namespace waiting",
    "reconcile_outcome": "outcome started_at id controller kind namespace waiting",
    "reconcile_kind": "kind started_at id controller outcome namespace waiting",
    "reconcile_namespace": "namespace started_at id controller outcome kind waiting",
    "reconcile_name": "name started_at id controller outcome kind namespace waiting",
    "reconcile_controller_outcome": "controller outcome started_at id kind namespace waiting",
}


class Migration(migrations.Migration):
    dependencies = [("controllers_app", "0016_conditions_and_waits")]

    operations = [
        migrations.AddField("reconcilerollup", "waits", models.BigIntegerField(default=0)),
        Batch(
            *(migrations.RemoveIndex("reconcile", name) for name in INDEXES),
            *(
                migrations.AddIndex("reconcile", models.Index(fields=key.split(), name=name))
                for name, key in INDEXES.items()
            ),
        ),
    ]
