"""Links within the manual and into the source lead somewhere."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from support.pages import PAGES, ROOT


def leads_somewhere(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return parts.scheme == "https"
    target = (page.path.parent / unquote(parts.path)).resolve() if parts.path else page.path
    if not parts.fragment:
        return target.exists()
    return any(each.path == target and parts.fragment in each.anchors() for each in PAGES.values())


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_links_and_anchors(page):
    assert not [link for link in page.links() if not leads_somewhere(page, link)]


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES["README.md"].text, re.MULTILINE)
    assert {str(path.relative_to(ROOT)) for path in ROOT.glob("docs/*.md")} <= set(listed)
