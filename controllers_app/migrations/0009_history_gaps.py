from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0008_clusters"),
    ]

    operations = [
        migrations.AddField(
            model_name="feed",
            name="first_led_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="feed",
            name="last_record_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="manager",
            name="batches_made",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="manager",
            name="dropped_by",
            field=models.JSONField(default=list),
        ),
    ]
