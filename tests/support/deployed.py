"""Applies manifests, and plays the controllers that the local cluster lacks.

Those are the ones for Deployments, Services, Ingresses and cert-manager's Certificates.
"""

import base64
import copy
import re
import shlex
import socket
from contextlib import ExitStack
from functools import partial

import yaml

from pilothouse import Kind
from pilothouse.webhook.issuing import self_signed
from tests.support.forwarding import forwarding
from tests.support.manifests import of_kind
from tests.support.pods import Pod, Secret


class Deployed(ExitStack):
    def __init__(self, node, text):
        super().__init__()
        self.node, self.pods = node, []
        self.comment, self.objects = text.partition("---")[0], list(yaml.safe_load_all(text))

    def start(self):
        """Returns once every pod is ready."""
        called = self._route_webhooks()
        for obj in self.objects:
            if obj not in called and "webhooks" not in obj:
                self.node.client.apply(obj)
        for name, deployment in of_kind(self.objects, "Deployment").items():
            for _ in range(deployment["spec"]["replicas"]):
                self.start_pod(name)
        for pod in self.pods:
            pod.wait_ready()

    def start_pod(self, deployment_name):
        deployment = of_kind(self.objects, "Deployment")[deployment_name]
        template = deployment["spec"]["template"]
        obj = Kind("v1", "Pod").new(
            f"{deployment_name}-{len(self.pods)}",
            deployment["metadata"]["namespace"],
            labels=template["metadata"]["labels"],
            spec=template["spec"],
        )
        self.pods.append(self.enter_context(Pod(self.node, self.node.client.create(obj))))
        return self.pods[-1]

    def selected(self, labels):
        """The ready pods that have them."""
        return [p for p in self.pods if p.is_ready and has_labels(p.obj, labels)]

    def through_service(self, name, path, *, headers=None, **options):
        service = of_kind(self.objects, "Service")[name]
        (port,) = service["spec"]["ports"]
        host = "{name}.{namespace}.svc".format(**service["metadata"])
        pod = self.selected(service["spec"]["selector"])[0]
        headers = {"Host": f"{host}:{port['port']}".removesuffix(":80")} | (headers or {})
        return pod.request(port["targetPort"], path, headers=headers, **options)

    def through_ingress(self, path, *, headers=None, **options):
        (ingress,) = of_kind(self.objects, "Ingress").values()
        (rule,) = ingress["spec"]["rules"]
        (route,) = rule["http"]["paths"]
        assert path.startswith(route["path"])
        scheme = "https" if rule["host"] in ingress["spec"]["tls"][0]["hosts"] else "http"
        headers = {"Host": rule["host"], "X-Forwarded-Proto": scheme} | (headers or {})
        service = route["backend"]["service"]["name"]
        return self.through_service(service, path, headers=headers, **options)

    def run_from_comment(self, command):
        """Run the comment's `kubectl exec` of this `pilothouse` command."""
        name, words = re.search(
            rf"exec deploy/(\S+) -- (pilothouse {command}[^)\n]*)", self.comment
        ).groups()
        selector = of_kind(self.objects, "Deployment")[name]["spec"]["selector"]
        return self.selected(selector["matchLabels"])[0].run(*shlex.split(words))

    def _route_webhooks(self):
        """Apply the configurations, and return the Services that they call.

        No cluster IP leads anywhere, so each of those becomes a name for loopback, with another
        port. The API server still asks for the Service's name, and checks the certificate for it.
        """
        called = {}
        for configuration in copy.deepcopy([obj for obj in self.objects if "webhooks" in obj]):
            for config in (entry["clientConfig"] for entry in configuration["webhooks"]):
                if (name := config["service"]["name"]) not in called:
                    called[name] = self._stand_in_for(of_kind(self.objects, "Service")[name])
                config["service"]["port"], config["caBundle"] = called[name]
            self.callback(self.node.client.delete, self.node.client.apply(configuration))
        return [of_kind(self.objects, "Service")[name] for name in called]

    def _stand_in_for(self, service):
        client, (port,) = self.node.client, service["spec"]["ports"]
        client.apply(service | {"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}})
        certificates = (each["spec"] for each in of_kind(self.objects, "Certificate").values())
        (wanted,) = (spec for spec in certificates if "dnsNames" in spec)
        pair = self_signed(wanted["dnsNames"])
        files = {"tls.crt": pair.certificate.decode(), "tls.key": pair.key.decode()}
        namespace = service["metadata"]["namespace"]
        client.apply(Secret.new(wanted["secretName"], namespace, stringData=files))

        connect = partial(self._connect, service["spec"]["selector"], port["targetPort"])
        number = self.enter_context(forwarding(socket.create_server(("127.0.0.1", 0)), connect))
        return number, base64.b64encode(pair.certificate).decode()

    def _connect(self, selector, port_name):
        for pod in self.selected(selector):
            return pod.connect(port_name)
        raise ConnectionRefusedError


def has_labels(obj, labels):
    return labels.items() <= obj["metadata"].get("labels", {}).items()
