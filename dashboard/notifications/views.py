"""The page and the API route that show each receiver. They read only the database."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from rest_framework import mixins, serializers

from core_app.api.fields import typed
from core_app.api.listing import CursorPagination, Route
from core_app.pages.serving import view
from core_app.scoping import visible_operators
from dashboard.notifications.models import Delivery, ReceiverStatus, State


def _receivers() -> QuerySet[ReceiverStatus]:
    if visible_operators().is_limited:
        raise PermissionDenied("Notifications are shown only to users who see all operators.")
    return ReceiverStatus.objects.listed()


@view("GET")
def notifications(request: HttpRequest) -> HttpResponse:
    receivers = sorted(_receivers(), key=lambda each: each.state == "unused")
    return render(request, "dashboard/notifications.html", {"receivers": receivers})


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    error = serializers.CharField(help_text="Empty if the message was delivered")

    class Meta:
        model = Delivery
        fields = ["at", "title", "attempts", "error"]


class ReceiverSerializer(serializers.ModelSerializer[ReceiverStatus]):
    position = serializers.IntegerField(help_text="Its place in PILOTHOUSE_NOTIFY, from 1")
    state = typed(State)
    waiting = serializers.IntegerField(help_text="The findings that it has yet to be told about")
    last_error = serializers.CharField(help_text="Empty unless the last delivery failed")
    messages = DeliverySerializer(source="deliveries", many=True)

    class Meta:
        model = ReceiverStatus
        fields = [
            "id",
            "position",
            "service",
            "state",
            "waiting",
            "delivered_at",
            "failing_since",
            "last_error",
            "messages",
        ]


class OnePage(CursorPagination):
    def page(self, rows: Any, cursor: str, size: int) -> tuple[list[Any], str | None]:
        return list(rows), None


class Notifications(mixins.ListModelMixin, Route[ReceiverStatus]):
    """The receivers of notifications, each with its latest messages."""

    serializer_class = ReceiverSerializer
    pagination_class = OnePage
    queryset = ReceiverStatus.objects.none()  # The schema reads the model from this.

    def get_queryset(self) -> QuerySet[ReceiverStatus, Any]:
        return _receivers()
