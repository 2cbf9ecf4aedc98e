"""Template tags that show icons, badges, times and numbers the same way on every page."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from core_app.pages import formats
from core_app.pages.activity import PERIODS, Period
from core_app.pages.states import style_of
from core_app.times import from_epoch
from pilothouse.reports.text import counted

register = template.Library()
register.filter("compact", formats.compact)
register.filter("counted", counted)
register.filter("exact", formats.exact)
register.filter("ms", formats.milliseconds)
register.filter("percent", formats.percent)
register.filter("span", formats.span)


@register.simple_tag
@lru_cache
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
def state_icon(state: str) -> SafeString:
    return icon(style_of(state).icon)


@register.filter
def tone(state: str) -> str:
    return f"tone-{style_of(state).tone}"


@register.simple_tag
@lru_cache
def badge(state: str, label: str = "") -> SafeString:
    return format_html(
        '<span class="badge {}">{}{}</span>', tone(state), state_icon(state), label or state
    )


@register.filter
def when(moment: datetime | float | None) -> str:
    """Show a time as "3 min ago" or "in 5 s", with the exact time as a tooltip."""
    return _time(moment, relative=True)


@register.filter
def age(moment: datetime | float | None) -> str:
    """Show the time since a moment, such as "3 min", with the exact time as a tooltip."""
    return _time(moment, relative=False)


def _time(moment: datetime | float | None, *, relative: bool) -> str:
    if not moment:
        return formats.NOTHING
    at = moment.astimezone(UTC) if isinstance(moment, datetime) else from_epoch(moment)
    seconds = (timezone.now() - at).total_seconds()
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        at.isoformat(timespec="milliseconds"),
        formats.exact(at),
        formats.relative(seconds) if relative else formats.span(seconds),
    )


@register.filter
def filename(source: str) -> str:
    """Shorten a long path to its last two parts, which tell files apart."""
    parts = source.split("/")
    return source if len(parts) <= 3 else "/".join(["…", *parts[-2:]])


@register.filter
def with_code(text: str) -> SafeString:
    """Escape the text, and show the parts between backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.simple_tag
def periods() -> tuple[Period, ...]:
    return PERIODS


@register.filter
def duration(seconds: float) -> str:
    """Format a configured length of time exactly. `span` would round it."""
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s"
