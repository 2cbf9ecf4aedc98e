from django.db import migrations, models


class Migration(migrations.Migration):
    """The column is nullable, so SQLite keeps the table, with the triggers of its text indexes."""

    dependencies = [("controllers_app", "0015_object_health")]

    operations = [migrations.AddField("change", "conditions", models.JSONField(null=True))]
