from django.db import migrations, models


class Migration(migrations.Migration):
    """The columns are nullable, so SQLite keeps the tables, with their text indexes' triggers."""

    dependencies = [("controllers_app", "0015_object_health")]

    operations = [
        migrations.AddField("change", "conditions", models.JSONField(null=True)),
        migrations.AddField("reconcile", "waiting", models.BooleanField(null=True)),
    ]
