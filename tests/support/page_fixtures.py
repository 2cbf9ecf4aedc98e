import pytest
from django.test import Client

from tests.support import factories as make


def signed_in(user):
    client = Client()
    client.force_login(user)
    client.user = user
    return client


@pytest.fixture
def viewer(db):
    return signed_in(make.user("viewer", is_staff=True))


@pytest.fixture
def operator(db):
    return signed_in(make.user("operator", is_staff=True))


@pytest.fixture
def superuser(db):
    return signed_in(make.user("root", is_staff=True, is_superuser=True))


@pytest.fixture
def shop(db):
    return make.Reporter(webhooks=[make.webhook()])
