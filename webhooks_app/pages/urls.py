"""The URLs of this app's pages."""

from django.urls import path

from webhooks_app.pages import views

urlpatterns = [
    path("webhooks/", views.webhook_list, name="webhooks"),
    path("history/admissions/", views.admission_history, name="admissions"),
]
