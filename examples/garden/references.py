"""The `garden-reference` controller, which puts a finalizer on each object that a Garden names."""

from pilothouse import Cache, Client, Kind, Object, Request, is_terminating

from .api import NAMESPACE, ConfigMap, Garden, Secret, kubeconfig_secret

FINALIZER = "gardener.cloud/reference-protection"

Reference = tuple[Kind, str]


async def reconcile(request: Request, client: Client) -> None:
    # List all Gardens, because they may share a Secret, and this one may have been deleted.
    gardens = {garden["metadata"]["name"]: garden for garden in await client.list(Garden)}
    in_use = {reference for garden in gardens.values() for reference in references(garden)}
    garden = gardens.get(request.name)
    own = references(garden) if garden else set()

    # Add the Garden's own finalizer first, and remove it last. After a crash, the Garden then still
    # exists, so its next run can remove the other finalizers.
    if garden and own:
        await client.add_finalizer(garden, FINALIZER)
    for kind in (Secret, ConfigMap):
        for obj in await client.list(kind, NAMESPACE):
            if reference_to(obj) in own:
                await client.add_finalizer(obj, FINALIZER)
            elif reference_to(obj) not in in_use:
                await client.remove_finalizer(obj, FINALIZER)
    if garden and not own:
        await client.remove_finalizer(garden, FINALIZER)


def gardens_concerned(obj: Object, cache: Cache) -> list[Request]:
    """Map an object to the Gardens that refer to it.

    An object with an unneeded finalizer maps to all Gardens, because any Garden's run removes it.
    """
    gardens = cache.list(Garden)
    concerned = [garden for garden in gardens if reference_to(obj) in references(garden)]
    if not concerned and FINALIZER in obj["metadata"].get("finalizers", []):
        concerned = gardens
    return [Request(garden["metadata"]["name"]) for garden in concerned]


def references(garden: Object) -> set[Reference]:
    if is_terminating(garden):
        return set()
    named = [(Secret, kubeconfig_secret(garden))]
    for component in garden["spec"]["components"]:
        named.append((Secret, component.get("secretName")))
        named.append((ConfigMap, component.get("configMapName")))
    return {(kind, name) for kind, name in named if name}


def reference_to(obj: Object) -> Reference:
    return Kind.of(obj), obj["metadata"]["name"]
