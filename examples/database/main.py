"""Each Database runs one PostgreSQL server, and is listed in a catalog."""

from secrets import token_urlsafe

from pilothouse import Client, Kind, Manager, Object, Request, Requeue, checksum

from .api import Database

ConfigMap, Secret, Service = Kind("v1", "ConfigMap"), Kind("v1", "Secret"), Kind("v1", "Service")
Claim, StatefulSet = Kind("v1", "PersistentVolumeClaim"), Kind("apps/v1", "StatefulSet")


async def reconcile(request: Request, client: Client) -> Requeue | None:
    name, namespace = request.name, request.namespace
    db = await client.get(Database, name, namespace)

    password = Secret.new(name, namespace, stringData={"POSTGRES_PASSWORD": token_urlsafe()})
    await client.get_or_create(password, owner=db)

    settings = {"listen_addresses": "*", **db.spec.settings}
    text = "".join(f"{key} = '{value}'\n" for key, value in sorted(settings.items()))
    config = ConfigMap.new(name, namespace, data={"postgresql.conf": text})
    size = {"requests": {"storage": db.spec.storage}}
    claim = Claim.new(name, namespace, spec={"accessModes": ["ReadWriteOnce"], "resources": size})
    service = {"selector": {"database": name}, "ports": [{"port": 5432}]}
    services = [
        Service.new(f"{name}-{each.name}", namespace, spec={**service, "type": each.type})
        for each in db.spec.endpoints
    ]
    children = [config, claim, *services, stateful_set(db, checksum(config))]
    *_, server = await client.apply_all(children, owner=db, prune=[Service])
    await client.apply(catalog_entry(db))

    status = server["status"]
    is_current = status.get("observedGeneration") == server["metadata"]["generation"]
    if not (is_current and status.get("updatedReplicas") and status.get("readyReplicas")):
        return Requeue(after=60, reason="PostgreSQL is starting")
    return None


def stateful_set(db: Database, config_checksum: str) -> Object:
    name, labels = db.metadata.name, {"database": db.metadata.name}
    container = {
        "name": "postgres",
        "image": f"postgres:{db.spec.version}",
        "args": ["--config_file=/config/postgresql.conf"],
        "env": [{"name": "PGDATA", "value": "/data/pgdata"}],
        "envFrom": [{"secretRef": {"name": name}}],
        "readinessProbe": {"tcpSocket": {"port": 5432}},
        "volumeMounts": [{"name": each, "mountPath": f"/{each}"} for each in ("config", "data")],
    }
    volumes = [
        {"name": "config", "configMap": {"name": name}},
        {"name": "data", "persistentVolumeClaim": {"claimName": name}},
    ]
    metadata = {"labels": labels, "annotations": {"example.com/config": config_checksum}}
    template = {"metadata": metadata, "spec": {"containers": [container], "volumes": volumes}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return StatefulSet.new(name, db.metadata.namespace, spec=spec)


def catalog_entry(db: Database) -> Object:
    name = f"{db.metadata.namespace}.{db.metadata.name}"
    return ConfigMap.new(name, "kube-public", data={"version": str(db.spec.version)})


async def unlist(db: Database, client: Client) -> None:
    await client.delete(catalog_entry(db))


def setup(manager: Manager) -> None:
    manager.add_controller(
        "database",
        reconcile,
        kind=Database,
        owns=[ConfigMap, Secret, Service, Claim, StatefulSet],
        ready_condition=True,
        on_delete=unlist,
        plannable=True,
    )
    manager.allow(ConfigMap, "create", "patch", "delete", namespace="kube-public")
