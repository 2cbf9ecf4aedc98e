"""Links into the history pages."""

from functools import lru_cache

from django.urls import reverse
from django.utils.http import urlencode


# Every row of a page that is rebuilt each second has several of these, mostly the same few.
@lru_cache(maxsize=512)
def search_link(route: str, query: str) -> str:
    return f"{reverse(route)}?{urlencode({'q': query})}"
