"""Single sign-on in Chromium, between a real `pilothouse run` and a provider on loopback."""

import re
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from pilothouse.testing import eventually
from tests.support.browser import Provider, follow
from tests.support.command import REPOSITORY, Command, closed_port, run_to_end

DOWN = "The provider at PILOTHOUSE_OIDC_ISSUER cannot be reached."
SEED = """
from tests.support import factories as make
from django.contrib.auth.models import User
make.Reporter("shop"), make.Reporter("hush")
User.objects.filter(username="admin").update(email="admin@example.com")
"""


class Site(ExitStack):
    """The web role alone. Its address is fixed first, since the provider has to know it."""

    def __init__(self, home, provider, browser):
        super().__init__()
        self.home, self.provider, self.browser = home, provider, browser
        self.url = f"http://127.0.0.1:{closed_port()}"
        self.env = provider.register(self.url, "sre=operator,dev=viewer,shop-team=shop team")
        self.env |= {"PILOTHOUSE_DATA_DIR": home / "data", "PYTHONPATH": REPOSITORY}

    @contextmanager
    def serving(self, **env):
        listen = urlsplit(self.url).netloc
        with Command(
            self.home, "run", "--role", "web", "--listen", listen, env=self.env | env
        ) as it:
            eventually(
                lambda: it.process.poll() is not None or "is running" in it.output, timeout=90
            )
            assert it.process.poll() is None, it.output
            yield it
        assert self.env["PILOTHOUSE_OIDC_CLIENT_SECRET"] not in it.output
        assert "code=" not in it.output

    def manage(self, *arguments):
        command = run_to_end(self.home / "commands", *arguments, env=self.env)
        assert command.status == 0, command.output
        return command.stdout.strip()

    def visitor(self):
        context = self.browser.new_context(base_url=self.url)
        # The provider's page asks a CDN for its styles.
        context.route(re.compile(r"^(?!http://(localhost|127\.0\.0\.1):)"), lambda r: r.abort())
        return self.enter_context(context).new_page()

    def sign_on(self, subject, path="/", **claims):
        self.provider.describe(subject, **claims)
        page = self.visitor()
        page.goto(path)
        follow(page.get_by_role("link", name="Use single sign-on"))
        page.get_by_placeholder("sub").fill(subject)
        follow(page.get_by_role("button", name="Authorize", exact=True))
        return page

    def admin(self):
        page = self.visitor()
        page.goto(self.manage("login-link", "--url", self.url))
        follow(page.get_by_role("button", name="Sign in as admin"))
        return page


@pytest.fixture
def site(browser, tmp_path):
    with Provider() as provider, Site(tmp_path, provider, browser) as site:
        yield site


def new_token(page):
    page.goto("/tokens/new/")
    page.get_by_label("Name").fill("script")
    follow(page.get_by_role("button", name="Create token"))
    return {"Authorization": f"Bearer {page.locator('#secret').inner_text()}"}


@pytest.mark.drill
def test_the_providers_groups_give_rights_and_grants_and_nothing_else(site):
    with site.serving():
        site.manage("shell", "-c", SEED)
        admin = site.admin()
        admin.goto("/admin/auth/group/add/")
        admin.get_by_label("Name").fill("shop team")
        follow(admin.get_by_role("button", name="Save", exact=True))
        admin.goto("/admin/dashboard/grant/add/")
        admin.get_by_label("Operator").fill("shop")
        admin.get_by_label("Role").select_option("operator")
        admin.locator("#id_group").select_option(label="shop team")
        follow(admin.get_by_role("button", name="Save", exact=True))

        sam = site.sign_on("1", "/controllers/", preferred_username="sam", groups=["shop-team"])
        expect(sam).to_have_title("Controllers · Pilothouse")
        expect(sam.get_by_role("button", name="Pause")).to_be_enabled()
        listed = sam.request.get("/api/v1/operators/", headers=new_token(sam))
        assert [each["name"] for each in listed.json()["results"]] == ["shop"]

        stranger = site.sign_on("2", groups=["sales"])
        expect(stranger.locator("#refusal")).to_contain_text("You are in none of the groups")
        assert stranger.request.get("/api/v1/status/").status == 401

        claims = {"preferred_username": "admin", "email": "admin@example.com", "groups": ["dev"]}
        namesake = site.sign_on("3", "/controllers/", **claims)
        expect(namesake.get_by_label("Account: admin-2")).to_be_visible()
        expect(namesake.get_by_role("button", name="Pause", disabled=True)).to_have_count(2)

        token = new_token(namesake)
        site.sign_on("3", groups=[])
        assert stranger.request.get("/api/v1/status/", headers=token).status == 401
        namesake.goto("/")
        expect(namesake).to_have_title("Sign in · Pilothouse")

        page = site.visitor()
        page.goto("/login/sso/")
        follow(page.get_by_role("button", name="Deny"))
        expect(page.locator("#refusal")).to_be_visible()


@pytest.mark.drill
def test_a_cookie_and_a_token_lapse_though_the_provider_is_never_asked_again(site):
    ages = "OIDC_SESSION_AGE = OIDC_TOKEN_AGE = timedelta(seconds=3)"
    (site.home / "short.py").write_text(f"from datetime import timedelta\n{ages}")
    with site.serving(PILOTHOUSE_SETTINGS="short.py"):
        page = site.sign_on("ann", groups=["sre"])
        site.provider.describe("ann", groups=[])
        token = {"Authorization": f"Bearer {site.manage('token', 'ann')}"}
        expect(page).to_have_title("Sign in · Pilothouse")
        # A cookie's age is rounded down to whole seconds, so the token may lapse a second later.
        eventually(lambda: "lapsed" in page.request.get("/api/v1/status/", headers=token).text())


def test_a_person_signs_on_and_with_the_provider_down_a_link_still_works(site):
    with site.serving():
        page = site.sign_on("1", "/audit/", preferred_username="ann", groups=["sre"])
        expect(page.get_by_text("Added group operator")).to_be_visible()

        site.provider.close()
        page = site.visitor()
        page.goto("/")
        follow(page.get_by_role("link", name="Use single sign-on"))
        expect(page.locator("#refusal")).to_have_text(DOWN)
        expect(site.admin()).to_have_title("Overview · Pilothouse")


@pytest.mark.drill
def test_it_starts_with_the_provider_down_and_says_so(site):
    site.provider.close()
    with site.serving() as server:
        eventually(lambda: DOWN in server.output)
        expect(site.admin()).to_have_title("Overview · Pilothouse")
