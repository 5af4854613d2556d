"""Whatever the manual names exists: pages, headings, targets, modules, options and metrics."""

import re
from importlib.util import find_spec

import pytest

from fieldgate.server.settings import Settings
from tests.docs.pages import PAGES, ROOT
from tests.serving import serve

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_targets_and_modules_exist():
    text = "".join(page.read_text() for page in PAGES)
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)", text, re.MULTILINE)) == set(targets)
    modules = re.findall(r"python -m\s([\w.]+)", text)
    assert modules and all(map(find_spec, modules))


def test_every_option_and_metric_of_the_server_is_listed():
    text = (ROOT / "docs" / "server.md").read_text()
    for name in Settings.model_fields:
        assert f"`--{name.replace('_', '-')}`" in text or f"`FIELDGATE_{name.upper()}`" in text
    with serve() as server:
        metrics = re.findall(r"# TYPE fieldgate_(\w+)", server.http.get("/metrics").text)
    assert metrics and [name for name in metrics if f"`{name}`" not in text] == []
