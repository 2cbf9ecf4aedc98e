"""The one place that lists the kinds of controller."""

from collections.abc import Iterator

from pilothouse.controller.protocol import Controller, ControllerContext
from pilothouse.native.controller import NativeController, RefusedController
from pilothouse.observe.kinds import ObservedKinds
from pilothouse.observe.scraper import Scraper
from pilothouse.registry.registry import Registry
from pilothouse.runtime.options import Options


def make_controllers(
    registry: Registry, options: Options, context: ControllerContext
) -> Iterator[Controller]:
    api = context.connection.api
    for each in registry.planned_controllers():
        yield RefusedController(each) if each.refusal else NativeController(each, context)
    if options.observed:
        yield ObservedKinds(options.observed, context)
    yield from (Scraper(each, context.is_leader, api) for each in options.scraped)
    if registry.kopf:
        yield _kopf_runner(registry, options, context)


def _kopf_runner(registry: Registry, options: Options, context: ControllerContext) -> Controller:
    # These are imported here because kopf may not be installed.
    from pilothouse.kopf.runner import KopfRunner
    from pilothouse.kopf.webhook_server import WebhookOptions

    webhooks = WebhookOptions(
        options.webhook_listen,
        options.webhook_url,
        options.cert_dir,
        options.client_ca,
        installs=options.install_webhooks or bool(options.webhook_url),
        is_taken=bool(registry.serves_webhooks and options.webhook_listen.port),
        cluster=options.cluster,
    )
    return KopfRunner(
        registry,
        context,
        webhooks,
        options.kopf_arguments,
        options.kopf_call,
        has_election=options.leader_elect,
    )
