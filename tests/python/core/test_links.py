"""Each link from the manual to a file of the project, or to a heading in one, leads somewhere."""

import re

import pytest

from manual import PAGES, ROOT

OTHER_PAGES = ["bench/README.md", "format/golden/README.md"]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The names that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def broken_links(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [link for link in links if "://" not in link and not leads_somewhere(link, page)]


@pytest.mark.parametrize(
    "page",
    [*PAGES, *(ROOT / page for page in OTHER_PAGES), *sorted(ROOT.glob("format/*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## The `spmap` command, again\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [`b`](other.md#the-spmap-command-again) `c[0](d)`\n"
        "[e](gone.md) [f](other.md#comment) [g](#bottom)\n"
    )
    assert broken_links(page) == ["gone.md", "other.md#comment", "#bottom"]
