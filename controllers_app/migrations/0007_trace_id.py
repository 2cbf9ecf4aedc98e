from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0006_audit_by_operator"),
    ]

    operations = [
        migrations.AddField(
            model_name="reconcile",
            name="trace_id",
            field=models.TextField(null=True),
        ),
    ]
