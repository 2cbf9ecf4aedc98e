import pytest
from django.test import Client

from dashboard.accounts.tokens import create_token
from tests.support import factories


class Api(Client):
    """Calls /api/v1/ with a user's token."""

    def __init__(self, user):
        self.user = user
        self.token = create_token(user, "tests", by="tests")[1]
        super().__init__(headers={"Authorization": f"Bearer {self.token}"})

    def read(self, route, **params):
        response = self.get(f"/api/v1/{route}", params)
        assert response.status_code == 200, response.content
        return response.json()

    def rows(self, route, **params):
        return self.read(route, **params)["results"]

    def send(self, route, body=""):
        return self.post(f"/api/v1/{route}", body, content_type="application/json")


@pytest.fixture
def viewer(db):
    return Api(factories.user("viewer"))


@pytest.fixture
def operator(db):
    return Api(factories.user("operator"))


@pytest.fixture
def shop(db):
    return factories.Reporter(webhooks=[factories.webhook()], conflicts=[factories.conflict()])
