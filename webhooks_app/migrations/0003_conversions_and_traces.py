from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks_app", "0002_unanswered_and_parts"),
    ]

    operations = [
        migrations.AddField(
            model_name="admission",
            name="trace_id",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="webhook",
            name="type",
            field=models.TextField(
                choices=[
                    ("mutating", "Mutating"),
                    ("validating", "Validating"),
                    ("conversion", "Conversion"),
                ],
                default="",
            ),
        ),
    ]
