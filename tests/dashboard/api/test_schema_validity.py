"""The OpenAPI schema can be generated, and is valid."""

from django.core.management import call_command


def test_the_schema_validates_with_no_warning(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/pauses/{id}/" in (tmp_path / "schema.yaml").read_text()
