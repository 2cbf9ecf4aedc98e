"""What a pattern of namespaces means."""

from itertools import product

import pytest
from kopf._cogs.structs.references import match_namespace

from pilothouse.cache.namespaces import check_pattern, is_pattern, matches


def test_every_short_pattern_matches_what_it_matches_in_kopf():
    globs = ["*", "shop-*", "*-test", "shop-?", "shop-[ab]", "shop-test", " mall-* "]
    globs += [f"!{each.strip()}" for each in globs]
    names = ["shop", "shop-a", "shop-c", "shop-test", "mall-a", "mall-test"]
    patterns = [",".join(some) for length in (1, 2, 3) for some in product(globs, repeat=length)]

    different = [
        (pattern, name)
        for pattern, name in product(patterns, names)
        if matches(pattern, name) != match_namespace(name, pattern)
    ]

    assert different == []


@pytest.mark.parametrize("text", ["*", "shop-?", "!kube-*", "shop-[ab]", "shop-*, !*-test"])
def test_a_pattern_is_accepted(text):
    assert is_pattern(check_pattern(text))


def test_a_name_is_accepted_and_is_no_pattern():
    assert not is_pattern(check_pattern("shop-1"))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "not the name of a namespace"),
        ("Shop", "not the name of a namespace"),
        ("a,b", "repeat the option for several"),
        ("Shop-*", "not a pattern of namespaces"),
        ("shop-*,", "not a pattern of namespaces"),
        ("shop-* mall-*", "not a pattern of namespaces"),
        ("!", "not a pattern of namespaces"),
    ],
)
def test_text_that_could_match_no_namespace_is_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        check_pattern(text)
