"""The code in docs/adding-an-operator.md is that of the files which it names."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/adding-an-operator.md").read_text(encoding="utf-8")
SNIPPETS = re.findall(r"`(\w+/[\w/]+\.\w+)`.*:\n\n```(?:python|cpp)\n((?s:.*?))```", PAGE)


def test_every_snippet_names_its_file():
    assert len(SNIPPETS) == len(re.findall("```(python|cpp)", PAGE)) > 0


@pytest.mark.parametrize(("path", "code"), SNIPPETS, ids=[path for path, _ in SNIPPETS])
def test_a_snippet_occurs_in_its_file(path, code):
    source = (ROOT / path).read_text(encoding="utf-8")
    for paragraph in code.split("\n\n"):
        assert " ".join(paragraph.split()) in " ".join(source.split())
