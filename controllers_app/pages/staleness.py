"""Builds the banners that say why pages may be out of date. No acknowledgement hides them."""

from controllers_app.fleet.health import SILENCE
from controllers_app.fleet.status import Fleet
from core_app import scoping
from core_app.pages.states import Banner

_STALE_STATES = {"behind": ("warning", "History is late"), "blocked": ("error", "Manager blocked")}


def staleness(fleet: Fleet) -> list[Banner]:
    """Return a banner for each manager that is silent, late or blocked."""
    problems = []
    for status in fleet.managers:
        manager = status.manager
        operator, main = str(manager.operator), fleet.main_manager(manager.operator_id)
        if status.state == "silent" and not (main and main.leader):
            problem = Banner("error", "Manager silent", SILENCE, since=manager.last_seen)
        elif status is main and status.state in _STALE_STATES:
            problem = Banner(
                *_STALE_STATES[status.state], status.detail, since=manager.ingest_state.snapshot_at
            )
        else:
            continue
        problems.append(problem._replace(operator=operator))
    for scrape in fleet.scrapes:
        scraper = scrape.scraper
        if scraper.state in _STALE_STATES and not fleet.managers_of(scraper.manager.operator_id):
            lag = Banner(*_STALE_STATES[scraper.state], scraper.detail, operator=scrape.target.name)
            problems.append(lag)  # The scraper itself is hidden from this user.
    return problems


def no_manager_title(fleet: Fleet) -> str:
    """Return a warning's title if no manager reports on the user's operators, or else ""."""
    if fleet.managers or fleet.scrapes:
        return ""
    if scoping.allowed_operators().is_limited:
        return "No manager of your operators is running"
    return "No manager is running"
