"""Manifests and kubeconfigs, in the forms that other tools and hurried people leave them in."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import MAX_DEPTH, MAX_VALUES, parse_yaml
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import read_documents

WIDGET = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}}
SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "input").write_text(text, encoding)
        return read_documents([tmp_path / "input"])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("value", ["Done \N{ROCKET}", 1e-07, 1e21, "1e-07", r"\ud83d\ude80"])
def test_json_is_read_as_json(read, value, encoding):
    widget = WIDGET | {"spec": {"value": value}}
    (document,) = read(f"\n\t{json.dumps(widget)}\n\t\n", encoding)
    assert document.obj == widget
    assert document.source.endswith("line 2")


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.text('\\u"d83e0 \x85\u2028\ufdd0\N{ROCKET}'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=30), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(JSON_VALUES, st.booleans(), st.sampled_from([None, 2, "\t"]))
def test_any_json_object_is_read_unchanged(value, ensure_ascii, indent):
    text = json.dumps({"spec": value}, ensure_ascii=ensure_ascii, indent=indent)
    assert parse_yaml(text, "input") == [(1, {"spec": value})]


@pytest.mark.parametrize("form", ["'{}'", "|-\n    {}", "x{}"])
def test_escapes_are_plain_text_outside_double_quotes(read, form):
    text = json.dumps(["\N{ROCKET}", 1e-07])[1:-1]
    (document,) = read(f"{SETTINGS}data:\n  a: {form.format(text)}\n  b: 1e3\n")
    assert document.obj["data"] == {"a": "x" * form.startswith("x") + text, "b": "1e3"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_and_crlf_change_nothing(read, encoding, newline):
    text = f"{SETTINGS}data:\n  a: |\n    café\n    \N{ROCKET}\n"
    (document,) = read("\ufeff" + text.replace("\n", newline), encoding)
    assert document.obj["data"] == {"a": "café\n\N{ROCKET}\n"}


def test_a_control_character_is_refused_with_its_line(read):
    with pytest.raises(StartupError, match=r"input, line 5: .* control character U\+001B"):
        read(f"# {'é' * 99}\n{SETTINGS}data: \x1b[0m\n")


def test_json_with_a_trailing_comma_keeps_its_numbers(read):
    (document,) = read(json.dumps(WIDGET)[:-1] + ', "spec": [1e-07, 1.5e3, 1E21, "1e3"],}')
    assert document.obj["spec"] == [1e-07, 1500, 1e21, "1e3"]


def test_a_bare_exponent_is_text_in_yaml_and_a_number_in_json_of_the_same_file():
    documents = parse_yaml('rate: 1e-5\n---\n{"rate": 1e-5, "size": 1e3}', "input", lined=True)
    assert documents == [(1, {"rate": "1e-5"}), (3, {"rate": 1e-5, "size": 1000})]


def test_json_is_held_to_the_limit_on_values(read):
    with pytest.raises(StartupError, match="line 1: more than 1,000,000 values"):
        read(json.dumps(WIDGET | {"spec": [0] * MAX_VALUES}))


def test_yaml_in_braces_is_not_taken_for_json(read):
    (document,) = read("{apiVersion: v1, kind: ConfigMap, metadata: {name: 123e4567}}")
    assert document.obj["metadata"]["name"] == "123e4567"


def test_json_is_held_to_the_limit_on_depth(read):
    def nested(levels):
        return json.dumps(WIDGET | {"spec": json.loads("[" * levels + "]" * levels)})

    assert read(nested(MAX_DEPTH - 1))
    with pytest.raises(StartupError, match="line 1: nested more than"):
        read(nested(MAX_DEPTH))


def test_objects_with_no_separator_are_refused_rather_than_lost(read):
    with pytest.raises(StartupError, match=r"line 5: kind is already set at line 2\. .* --- "):
        read(SETTINGS + SETTINGS)


@pytest.mark.parametrize("between", ["---\n", "---\r\n", "--- # next\n"])
def test_each_joined_file_may_have_a_byte_order_mark(read, between):
    second = f'{SETTINGS}data:\n  a: "\ufeffkept"\n'
    _, document = read(f"\ufeff{SETTINGS}{between}\ufeff{second}")
    assert (document.obj["apiVersion"], document.obj["data"]) == ("v1", {"a": "\ufeffkept"})
    assert document.source.endswith("line 5")


@pytest.mark.parametrize("between", ["\n", "\n---\n"])
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_json_objects_may_follow_one_another(read, indent, between):
    widget = WIDGET | {"spec": {"items": [{}, {"a": "}\n{"}]}}
    documents = read(f"{json.dumps(widget, indent=indent)}{between}" * 2)
    assert [each.obj for each in documents] == [widget, widget]


def test_one_object_may_repeat_a_key_as_kubectl_lets_it(read):
    assert len(read(SETTINGS + "kind: ConfigMap\n")) == 1


def test_an_empty_kubeconfig_is_called_empty(tmp_path):
    (tmp_path / "config").touch()
    with pytest.raises(StartupError, match="config: it is empty"):
        ClusterConfig.load(tmp_path / "config")
