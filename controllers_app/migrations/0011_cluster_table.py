"""Move clusters and scrape targets out of `Operator`, into tables. No history row is touched.

Each row keeps the uid, addresses and names that it had, so every pause holds where it held before.
"""

from itertools import chain, count
from typing import Any

from django.db import migrations, models

from core_app.migrating import Batch


def convert(apps: Any, schema_editor: Any) -> None:
    _make_clusters(apps)
    _make_scrape_targets(apps)
    if schema_editor.connection.vendor == "postgresql":
        # PostgreSQL alters no table that has deferred checks pending, so run them now.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


def _make_scrape_targets(apps: Any) -> None:
    operators = apps.get_model("controllers_app", "Operator").objects
    targets = apps.get_model("controllers_app", "ScrapeTarget").objects
    for row in operators.exclude(scraped_by=None):
        target, _ = targets.get_or_create(scraper_id=row.scraped_by_id, name=row.name)
        operators.filter(pk=row.pk).update(scrape_target=target)


def _make_clusters(apps: Any) -> None:
    clusters, operators, pauses = (
        apps.get_model("controllers_app", name).objects for name in ("Cluster", "Operator", "Pause")
    )
    # Rows with a uid come first, so that the others can join their clusters by name.
    rows = sorted(operators.exclude(old_name=""), key=lambda row: (not row.cluster_uid, row.pk))
    for row in rows:
        cluster = _existing_cluster(clusters, row) or _new_cluster(clusters, row)
        operators.filter(pk=row.pk).update(cluster=cluster)

    # A pause on an unknown cluster held on every cluster.
    pauses.filter(controller__operator__cluster=None).update(all_clusters=True)
    # From now on, all rows with one name have one revision.
    for name, latest in operators.values_list("name").annotate(models.Max("revision")).order_by():
        operators.filter(name=name).update(revision=latest)


def _existing_cluster(clusters: Any, row: Any) -> Any:
    free = clusters.exclude(operators__name=row.name)
    if row.cluster_uid:
        return free.filter(uid=row.cluster_uid).first()
    if "in-cluster" in row.cluster_addresses and not row.cluster_names:
        free = free.filter(uid=None)  # A pod with no uid and no name may be on any cluster.
    return free.filter(name=row.old_name).first()


def _new_cluster(clusters: Any, row: Any) -> Any:
    suffixes = chain(filter(None, [row.cluster_uid[:6]]), count(2))
    names = chain([row.old_name], (f"{row.old_name}-{suffix}" for suffix in suffixes))
    name = next(name for name in names if not clusters.filter(name=name).exists())
    # If one operator has two rows with the same uid, the second gets a cluster without a uid.
    uid = None if clusters.filter(uid=row.cluster_uid).exists() else row.cluster_uid or None
    return clusters.create(name=name, uid=uid)


# These fields lose their `db_default`. The databases keep the unused defaults, because SQLite
# would copy a whole table to drop each one.
_WITHOUT_DB_DEFAULT: dict[str, "models.Field[Any, Any]"] = {
    "auditentry.detail": models.TextField(default=""),
    "auditentry.operator_name": models.TextField(default=""),
    "controller.forgotten": models.BooleanField(default=False),
    "controller.handlers": models.JSONField(default=list),
    "controller.panics": models.BigIntegerField(default=0),
    "finding.abandoned": models.BooleanField(default=False),
    "finding.acknowledged_by": models.TextField(default=""),
    "finding.acknowledged_count": models.BigIntegerField(default=0),
    "finding.acknowledged_reason": models.TextField(default=""),
    "finding.former_keys": models.JSONField(default=list),
    "finding.peak": models.BigIntegerField(default=0),
    "finding.related": models.JSONField(default=list),
    "manager.lease": models.TextField(default=""),
    "operator.kinds": models.JSONField(default=list),
    "operator.reported_addresses": models.JSONField(default=list),
    "operator.reported_names": models.JSONField(default=list),
    "operator.reported_uid": models.TextField(default=""),
    "pause.all_clusters": models.BooleanField(default=True),
}


def _id() -> "models.BigAutoField[int, int]":
    return models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


class Migration(migrations.Migration):
    dependencies = [("controllers_app", "0010_format_3")]

    operations = [
        migrations.CreateModel(
            "Cluster",
            [
                ("id", _id()),
                ("uid", models.TextField(null=True, unique=True)),
                ("name", models.TextField(unique=True)),
            ],
            options={"default_permissions": (), "ordering": ["name"]},
        ),
        migrations.AlterModelOptions("operator", {"ordering": ["name", "id"]}),
        migrations.RemoveConstraint("operator", "operator_key"),
        migrations.RenameField("operator", "cluster", "old_name"),
        migrations.AddField(
            "operator",
            "cluster",
            models.ForeignKey(
                "controllers_app.cluster", models.PROTECT, null=True, related_name="operators"
            ),
        ),
        migrations.CreateModel(
            "ScrapeTarget",
            [
                ("id", _id()),
                ("name", models.TextField()),
                ("reading", models.JSONField(null=True)),
                (
                    "manager",
                    models.ForeignKey(
                        "controllers_app.manager",
                        models.SET_NULL,
                        to_field="identity",
                        db_constraint=False,
                        null=True,
                        related_name="+",
                    ),
                ),
                (
                    "scraper",
                    models.ForeignKey(
                        "controllers_app.operator", models.CASCADE, related_name="+", db_index=False
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(fields=("scraper", "name"), name="scrape_target_key")
                ],
            },
        ),
        migrations.AddField(
            "operator",
            "scrape_target",
            models.ForeignKey(
                "controllers_app.scrapetarget", models.SET_NULL, null=True, related_name="operators"
            ),
        ),
        migrations.RunPython(convert),
        migrations.RemoveField("operator", "scraped_by"),
        migrations.RemoveField("operator", "old_name"),
        migrations.RenameField("operator", "cluster_uid", "reported_uid"),
        migrations.RenameField("operator", "cluster_addresses", "reported_addresses"),
        migrations.RenameField("operator", "cluster_names", "reported_names"),
        migrations.AddField("operator", "predecessors", models.JSONField(default=list)),
        migrations.AddConstraint(
            "operator", models.UniqueConstraint(fields=("name", "cluster"), name="operator_key")
        ),
        migrations.AddConstraint(
            "operator",
            models.UniqueConstraint(
                fields=("name",),
                condition=models.Q(cluster=None),
                name="operator_without_cluster_key",
            ),
        ),
        migrations.RenameField("manager", "home", "data_folder"),
        migrations.RenameModel("Inquiry", "ExplainRequest"),
        migrations.RenameModel("Feed", "IngestState"),
        migrations.AlterField(
            "ingeststate",
            "manager",
            models.OneToOneField(
                "controllers_app.manager",
                models.CASCADE,
                primary_key=True,
                related_name="ingest_state",
                serialize=False,
            ),
        ),
        Batch(
            *(
                migrations.AlterField(path.partition(".")[0], path.partition(".")[2], field)
                for path, field in _WITHOUT_DB_DEFAULT.items()
            ),
            state_only=True,
        ),
    ]
