"""Finds out the manager's revision from the image of its own Pod.

A Pod is not told its image, and a copy in its arguments would not follow a change that Kustomize,
Flux or `kubectl set image` makes. So the manager asks the API server.
"""

import asyncio
import logging
from itertools import count
from urllib.parse import quote

from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError, retry_delay
from pilothouse.kube.kind import Object
from pilothouse.runtime.options import Options

log = logging.getLogger("pilothouse")

POD_VARIABLE = "PILOTHOUSE_POD_NAME"
CONTAINER = "manager"
_TIMEOUT = 10


class Revision:
    """`known` is empty while the Pod is being read, so that no false deploy is recorded."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.known = "" if options.pod_name else options.revision

    async def run(self, api: Api) -> None:
        if self._options.pod_name:
            self.known = image_revision(await self._read_image(api)) or self._options.revision

    async def _read_image(self, api: Api) -> str:
        """Return the Pod's image, or "" if the API server refuses. Other failures are retried."""
        namespace, name = self._options.cluster.namespace, self._options.pod_name
        path = f"/api/v1/namespaces/{namespace}/pods/{quote(name, safe='')}"
        tries = count(1)
        while True:
            try:
                _, pod = await api.transport.request("GET", path, timeout=_TIMEOUT)
            except ApiError as error:
                if error.code < 500 and error.code not in (401, 429):
                    log.warning(
                        "The manager cannot read its own Pod, so its revision is a digest of "
                        "the source instead of the image's tag: %s",
                        error,
                    )
                    return ""
                await asyncio.sleep(retry_delay(error, next(tries)))
            else:
                return _image_of(pod)


def _image_of(pod: Object) -> str:
    """Return the image of the container named `manager`, or else that of the first one."""
    containers = pod["spec"]["containers"]
    named = (each for each in containers if each["name"] == CONTAINER)
    return str(next(named, containers[0])["image"])


def image_revision(image: str) -> str:
    """Return the image's tag, or else its digest. `latest` is ignored, since it names no build."""
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return digest.rpartition(":")[2][:12] if tag in ("", "latest") else tag
