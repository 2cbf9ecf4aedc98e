"""Builds TLS contexts from the certificates and keys in a kubeconfig."""

import base64
import ssl
import tempfile
from pathlib import Path

from pilothouse.kube.kind import Object

PEM_KEYS = ("certificate-authority", "client-certificate", "client-key")


def take_pems(section: Object) -> dict[str, bytes]:
    """Remove the certificates and keys from a kubeconfig section, and return their contents.

    If they stayed, the official client's loader would copy them to temporary files.
    """
    pems = {}
    for key in PEM_KEYS:
        inline, file = section.pop(f"{key}-data", None), section.pop(key, None)
        if inline or file:
            pems[key] = base64.b64decode(inline) if inline else Path(file).read_bytes()
    return pems


def tls_context(pems: dict[str, bytes], *, verifies: bool) -> ssl.SSLContext:
    with tempfile.TemporaryDirectory(prefix="pilothouse-") as folder:
        files = {key: Path(folder, key) for key in pems}
        for key, file in files.items():
            file.write_bytes(pems[key])
        tls = ssl.create_default_context(cafile=files.get("certificate-authority"))
        if certificate := files.get("client-certificate"):
            tls.load_cert_chain(certificate, files.get("client-key"))
    # Python 3.13 turns this on, and the CAs of older clusters fail it.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA may be an intermediate.
    if not verifies:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls
