"""Manifests for `--apply` that could never be sent are refused before a cluster starts."""

import pytest

from pilothouse.inputs.errors import StartupError
from pilothouse.kube.documents import read_documents


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (f"metadata: {{name: a}}, data: {{serial: {10**30}}}", "exceeds 64-bit range"),
        ("metadata: {name: a, namespace: 2024}", "metadata.namespace must be text"),
    ],
)
def test_a_number_that_lacks_its_quotes_is_refused_with_its_line(tmp_path, rest, cause):
    (tmp_path / "bad.yaml").write_text(f"\n{{apiVersion: v1, kind: ConfigMap, {rest}}}")
    with pytest.raises(StartupError, match=f"bad.yaml, line 2: .*{cause}"):
        read_documents([tmp_path])
