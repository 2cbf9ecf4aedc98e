"""The app's registration with Django."""

from django.apps import AppConfig


class ControllersConfig(AppConfig):
    name = "controllers_app"
    verbose_name = "Controllers"
