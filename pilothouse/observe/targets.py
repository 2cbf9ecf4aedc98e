"""Describes a metrics page that `--scrape` names."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit


def metrics_account(operator: str) -> str:
    """Return the name of the ServiceAccount that may get /metrics, and do nothing else."""
    return f"{operator}-metrics-reader"


@dataclass(frozen=True)
class ScrapeTarget:
    name: str  # The name of the scraped operator.
    url: str
    token_file: Path | None = None
    ca_file: Path | None = None
    # A ServiceAccount in the manager's namespace, whose token is sent in place of `token_file`.
    account: str | None = None
    every: float = 5  # seconds
    timeout: float = 10

    @property
    def shown_url(self) -> str:
        """The URL without its query, which may hold a secret."""
        return urlsplit(self.url)._replace(query="", fragment="").geturl()

    @property
    def is_private(self) -> bool:
        """Whether a token can be sent safely, because the URL uses https or is on loopback."""
        url = urlsplit(self.url)
        try:
            return url.scheme == "https" or ipaddress.ip_address(url.hostname or "").is_loopback
        except ValueError:
            return url.hostname == "localhost"
