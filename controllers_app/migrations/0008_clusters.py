from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0007_trace_id"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="operator",
            options={"ordering": ["name", "cluster"]},
        ),
        migrations.AddField(
            model_name="operator",
            name="cluster",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="operator",
            name="cluster_addresses",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="operator",
            name="cluster_names",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="operator",
            name="cluster_uid",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="pause",
            name="all_clusters",
            field=models.BooleanField(db_default=True, default=True),
        ),
        migrations.AlterField(
            model_name="operator",
            name="name",
            field=models.TextField(),
        ),
        migrations.AddConstraint(
            model_name="operator",
            constraint=models.UniqueConstraint(fields=("name", "cluster"), name="operator_key"),
        ),
    ]
