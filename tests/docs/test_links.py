"""What the docs point to exists."""

import re

import pytest
from doc_pages import PAGES, ROOT, prose

FOLDERS = "bench|codegen_cuda|codegen_llvm|decomp|driver|examples|frontend|fusion|include|ir|ops"
PATH = re.compile(rf"`((?:{FOLDERS}|passes|python|runtime|tests)/[\w./]*)`")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def exists(page, link):
    name, _, anchor = link.partition("#")
    target = (ROOT / page).parent / name if name else ROOT / page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^) ]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    assert [link for link in links if not exists(page, link)] == []


@pytest.mark.parametrize("page", PAGES)
def test_paths_exist(page):
    assert [path for path in PATH.findall(prose(page)) if not (ROOT / path).exists()] == []
