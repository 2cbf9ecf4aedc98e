"""Rules of diffs and selectors that hold for any input."""

import copy

import jsonpatch
import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.kube.diff import changed_paths, json_patch
from pilothouse.kube.selectors import Selector
from tests.support.seeded import SEEDED
from tests.support.things import Thing

names = st.sampled_from(["a", "b", "c", "", "0", "x/y", "~0", "a.b"])
values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 2.5, "", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=10,
)
specs = st.dictionaries(names, values, max_size=4)


def canonical(value):
    """Unlike ==, this tells true from 1."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def at(value, path):
    try:
        for part in path:
            value = value[part]
    except (LookupError, TypeError):
        return b"absent"
    return canonical(value)


def leaves(value, path=()):
    if not value or not isinstance(value, dict | list):
        return [path]
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, child in children for leaf in leaves(child, (*path, key))]


def check_that_the_patch_gives_the_new_object(old, new):
    patch = json_patch(old, new)
    assert canonical(jsonpatch.apply_patch(old, patch)) == canonical(new)
    assert bool(patch) == (canonical(old) != canonical(new))


def check_that_changed_paths_are_real_and_cover_every_difference(old_spec, new_spec):
    old, new = Thing.new("a", spec=old_spec), Thing.new("a", spec=copy.deepcopy(new_spec))
    new["metadata"] |= {"resourceVersion": "2", "generation": 2}
    paths = changed_paths(old, new)

    assert all(path[0] == "spec" and at(old, path) != at(new, path) for path in paths)
    for leaf in leaves(old_spec, ("spec",)) + leaves(new_spec, ("spec",)):
        if at(old, leaf) != at(new, leaf):
            assert any(path[: len(leaf)] == leaf[: len(path)] for path in paths)


@settings(SEEDED, max_examples=300)
@given(specs, specs)
def test_patches_and_changed_paths_describe_exactly_the_difference(old, new):
    """The checks share one test, because generating the examples takes most of the time."""
    check_that_changed_paths_are_real_and_cover_every_difference(old, new)
    check_that_the_patch_gives_the_new_object(old, new)


terms = st.sampled_from(["a", "!a", "a=x", "a==y", "a!=x", "a in (x, y)", "b notin (x,)", "b="])


@SEEDED
@given(st.lists(terms, max_size=3))
def test_a_selector_reads_back_from_both_of_its_forms(chosen):
    selector = Selector.parse(" , ".join(chosen))
    assert Selector.parse(str(selector)) == Selector.parse(selector.as_object()) == selector
