"""The names that kopf's webhooks need. kopf's public hooks do the rest."""

from kopf._core.engines import admission

build_webhooks = admission.build_webhooks
BadRequest = admission.WebhookError
