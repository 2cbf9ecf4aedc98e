from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("webhooks_app", "0003_conversions_and_traces")]

    # The databases keep the unused defaults, because SQLite would copy the table to drop each one.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("admissionrollup", name, models.BigIntegerField(default=0))
                for name in ("ignored", "unanswered")
            ]
        )
    ]
