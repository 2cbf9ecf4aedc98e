from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0005_grants_and_identities")]

    # The databases keep the unused default, because SQLite would copy the table to drop it.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "apitoken", "made_at_start", models.BooleanField(default=False)
                )
            ]
        )
    ]
