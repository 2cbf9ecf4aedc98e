"""The webhook server's certificate, which is self-signed or is read from a folder and reloaded."""

import asyncio
import logging
import ssl
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cryptography import x509

from pilothouse.inputs.errors import StartupError
from pilothouse.reports.snapshot import CertificateStatus
from pilothouse.webhook.issuing import Pems, self_signed

log = logging.getLogger("pilothouse.webhook")

POLL_EVERY = 2


class Certificates:
    """Provides the TLS `context`, which always serves the last valid certificate and key."""

    def __init__(self, folder: Path | None, client_ca: Path | None, hosts: Iterable[str]) -> None:
        self.reads = self.read_errors = 0
        self._folder = folder
        self._client_ca = client_ca
        self._self_signed = None if folder else self_signed(hosts)
        self._error = ""
        # The certificate's lifetime in seconds. It is 0 until the first renewal.
        self.renewed_lifetime = 0.0
        try:
            self._use(self._read())
        except (OSError, ValueError) as error:
            raise StartupError(f"Cannot serve webhooks: {self._explain(error)}.") from None
        self.context = self._current
        # OpenSSL calls this for every handshake, even one without a server name.
        self.context.sni_callback = lambda connection, *_: setattr(
            connection, "context", self._current
        )

    @property
    def ca_bundle(self) -> bytes:
        """The certificates that the API server must trust in order to call this server."""
        authority = self._folder / "ca.crt" if self._folder else None
        return (
            authority.read_bytes() if authority and authority.exists() else self._pems.certificate
        )

    def status(self) -> CertificateStatus:
        return {"not_after": self._leaf.not_valid_after_utc.timestamp(), "error": self._error}

    def names(self, host: str) -> bool:
        """Return whether the certificate lists this DNS name."""
        extensions = (extension.value for extension in self._leaf.extensions)
        alternatives = (e for e in extensions if isinstance(e, x509.SubjectAlternativeName))
        return any(host in names.get_values_for_type(x509.DNSName) for names in alternatives)

    def verify_error(self, ca_bundle: bytes, host: str) -> str:
        """Return why a client with this CA bundle would reject this server as `host`, or "".

        It performs a TLS handshake in memory.
        """
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.hostname_checks_common_name = False  # As in Go.
        trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts non-root certificates too.
        inward, outward = ssl.MemoryBIO(), ssl.MemoryBIO()
        try:
            if ca_bundle:
                trust.load_verify_locations(cadata=ca_bundle.decode("ascii", "ignore"))
            else:
                trust.load_default_certs()
            client = trust.wrap_bio(outward, inward, server_hostname=host)
        except (ssl.SSLError, ValueError):
            return "the bundle holds no certificate"
        try:
            for side in (client, self._current.wrap_bio(inward, outward, server_side=True), client):
                with suppress(ssl.SSLWantReadError):
                    side.do_handshake()
        except ssl.SSLCertVerificationError as error:
            return str(error.verify_message)
        return ""

    async def keep_fresh(self) -> None:
        # Compare contents, because Kubernetes updates mounted files by swapping a symlink.
        while self._folder or self._client_ca:
            await asyncio.sleep(POLL_EVERY)
            try:
                if (pems := self._read()) != self._pems:
                    self._use(pems)
                    lifetime = self._leaf.not_valid_after_utc - self._leaf.not_valid_before_utc
                    self.renewed_lifetime = lifetime.total_seconds()
                    log.info("Serving the new webhook certificate")
                self._error = ""
            except (OSError, ValueError) as error:
                self.read_errors += 1
                if self._error != (cause := self._explain(error)):
                    log.warning("Keeping the last good webhook certificate: %s", cause)
                self._error = cause

    def _read(self) -> Pems:
        self.reads += 1
        client_ca = self._client_ca.read_bytes() if self._client_ca else None
        if self._self_signed:
            return self._self_signed._replace(client_ca=client_ca)
        assert self._folder is not None
        certificate, key = ((self._folder / name).read_bytes() for name in ("tls.crt", "tls.key"))
        return Pems(certificate, key, client_ca)

    def _use(self, pems: Pems) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Load from a copy, since the files may have changed after they were read.
        with tempfile.NamedTemporaryFile() as pair:
            pair.write(pems.certificate + b"\n" + pems.key)
            pair.flush()
            context.load_cert_chain(pair.name, password="")
        if pems.client_ca is not None:
            context.verify_mode = ssl.CERT_REQUIRED
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA may be an intermediate.
            try:
                context.load_verify_locations(cadata=pems.client_ca.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise ValueError(f"{self._client_ca} holds no PEM certificate") from None
        leaf = x509.load_pem_x509_certificates(pems.certificate)[0]
        self._pems, self._current, self._leaf = pems, context, leaf

    def _explain(self, error: Exception) -> str:
        if isinstance(error, ssl.SSLError):
            return f"tls.crt and tls.key in {self._folder} are not a PEM certificate and its key"
        if isinstance(error, OSError):
            return f"cannot read {error.filename} ({str(error.strerror).lower()})"
        return str(error)
