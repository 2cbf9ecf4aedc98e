"""Calls that were too slow, the parts of a split path, and subresources."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks_app", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="admission",
            name="part",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="admission",
            name="parts",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="admission",
            name="subresource",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="admissionrollup",
            name="ignored",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="admissionrollup",
            name="unanswered",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AlterField(
            model_name="admission",
            name="outcome",
            field=models.TextField(
                choices=[
                    ("allowed", "Allowed"),
                    ("patched", "Patched"),
                    ("denied", "Denied"),
                    ("error", "Error"),
                    ("ignored", "Ignored"),
                    ("unanswered", "Unanswered"),
                ]
            ),
        ),
    ]
