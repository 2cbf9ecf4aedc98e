"""The routes. Their docstrings are the API's documentation."""

from collections.abc import Mapping
from functools import cached_property

from controllers_app.search import owners
from core_app.api.history import History
from core_app.api.listing import Resource
from core_app.history.rollups import Stats
from core_app.search import fields
from webhooks_app.api.serializers import AdmissionSerializer, WebhookSerializer
from webhooks_app.models import ADMISSION_ROLLUPS, Admission, Webhook
from webhooks_app.search import ADMISSION_SEARCH


class Webhooks(Resource[Webhook]):
    """The paths that are served, each with its handlers."""

    queryset = Webhook.objects.listed()
    serializer_class = WebhookSerializer
    filters = (
        owners.OWN_OPERATOR,
        fields.any_case_of("path", "The webhook's path"),
        fields.choice("type", "What its handlers may do", Webhook.Type.values),
    )

    @cached_property
    def totals(self) -> Mapping[int, Stats]:
        return ADMISSION_ROLLUPS.totals()


class Admissions(History[Admission]):
    """One record per admission request, newest first."""

    search = ADMISSION_SEARCH
    serializer_class = AdmissionSerializer
