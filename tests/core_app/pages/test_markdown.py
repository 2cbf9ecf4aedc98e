"""Users' text stays text in copied Markdown. A CommonMark parser is the judge."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from core_app.pages import markdown as md

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"`*_~#>-+=|\\[]()<!&:.@ \n\r\t",
    *("```", "1.", "a", "7", "@channel", "<b>", "www.x.io", "http://x.io", "[a](b)", "&amp;"),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def structure(source):
    return [token.type for token in PARSER.parse(source)]


@given(hostile)
@example("1. a")
@example("`a` `@channel")
def test_text_adds_no_formatting_link_or_mention(value):
    source = md.document(md.heading("Title", value), md.bullets([f"{value} a"]), f"{value} a")
    assert structure(source) == structure("### a\n\n- a\n\na")
    inline = [child for token in PARSER.parse(source) for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline"}
    outside_code = " ".join(child.content for child in inline if child.type == "text")
    assert not re.search(r"[@#<]|://|www\.", outside_code)


@given(hostile.filter(str.strip))
def test_a_code_span_holds_all_of_its_value(value):
    (span,) = PARSER.parse(md.code(value))[1].children
    assert (span.type, span.content) == ("code_inline", " ".join(value.split()))


@given(hostile.filter(str.strip))
def test_nothing_ends_a_block_early(value):
    source = md.document(md.block(value), "after")
    assert structure(source) == structure("```\na\n```\n\nafter")
    assert source.count("```") == 2


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("3 of 4 runs (75%) failed at 08:00:01.", "3 of 4 runs (75%) failed at 08:00:01."),
        ("Set `workers=4`, or ask @ann.", "Set `workers=4`, or ask `@ann`."),
        ("red\x1b[31m", "`red\ufffd[31m`"),
    ],
)
def test_ordinary_sentences_stay_readable(value, written):
    assert md.text(value) == written


def test_a_document_leaves_out_what_is_empty():
    source = md.document(
        md.facts({"Kind": "Widget", "Trace": None}),
        md.section("Logs", md.block("")),
        md.link("Open", "http://pilothouse.test/object/?name=a)b c"),
    )
    assert source == "- Kind: Widget\n\n[Open](http://pilothouse.test/object/?name=a%29b%20c)"
