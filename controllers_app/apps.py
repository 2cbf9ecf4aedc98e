"""The app's registration with Django."""

from django.apps import AppConfig
from django.core.signals import request_started

from controllers_app.garbage import collect_young


class ControllersConfig(AppConfig):
    name = "controllers_app"
    verbose_name = "Controllers"

    def ready(self) -> None:
        request_started.connect(collect_young)
