"""Creates keys and certificates, for the webhook server and for the local cluster."""

import ipaddress
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_TEN_YEARS = timedelta(days=3650)


class Pems(NamedTuple):
    certificate: bytes
    key: bytes
    client_ca: bytes | None = None

    def as_text(self) -> str:
        return (self.certificate + self.key).decode()


def self_signed(hosts: Iterable[str], lifetime: timedelta = _TEN_YEARS) -> Pems:
    names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
    # The name is unique, because OpenSSL tries only the first certificate with a given name.
    return issue(f"pilothouse-{secrets.token_hex(6)}", names, lifetime=lifetime)


def new_authority(name: str) -> Pems:
    return issue(name, x509.BasicConstraints(ca=True, path_length=None))


def issue(
    name: str,
    extension: x509.ExtensionType | None = None,
    *,
    authority: bytes | None = None,
    lifetime: timedelta = _TEN_YEARS,
) -> Pems:
    """Create a key and its certificate.

    `authority` is the signer's certificate and key as PEM. Without it, the result is self-signed.
    """
    signer = key = ec.generate_private_key(ec.SECP256R1())
    issuer = subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    if authority:
        issuer = x509.load_pem_x509_certificate(authority).subject
        signer = cast(
            "ec.EllipticCurvePrivateKey", serialization.load_pem_private_key(authority, None)
        )
    extension = extension or x509.BasicConstraints(ca=False, path_length=None)
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + lifetime)
        .add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return Pems(
        certificate.public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
