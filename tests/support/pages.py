"""The manual's pages, parsed. CONTRIBUTING.md says how their code blocks are marked."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MARK = re.compile(r"<!-- sample: (not run:|\w+) ?(.*?) -->\n", re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    code: str
    mark: str
    argument: str

    def __str__(self):
        return f"{self.page}:{self.line}"


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT))
        self.text = path.read_text(encoding="utf-8")
        self._tokens = MarkdownIt().enable("table").parse(self.text)

    def __str__(self):
        return self.name

    def blocks(self):
        for before, token in zip([None, *self._tokens], self._tokens, strict=False):
            if token.type in ("fence", "code_block"):
                mark = before and before.type == "html_block" and MARK.fullmatch(before.content)
                fields = mark.groups() if mark else ("", "")
                yield Block(self.name, token.map[0] + 1, token.info, token.content, *fields)

    def code_spans(self):
        return [token.content for token in self._inline("code_inline")]

    def links(self):
        images = [token.attrs["src"] for token in self._inline("image")]
        return [token.attrs["href"] for token in self._inline("link_open")] + images

    def anchors(self):
        """As GitHub makes them from the headings."""
        anchors = set()
        for opening, title in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                anchor = stem = re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-")
                repeats = 0
                while anchor in anchors:
                    repeats += 1
                    anchor = f"{stem}-{repeats}"
                anchors.add(anchor)
        return anchors

    def _inline(self, kind):
        return [
            each for token in self._tokens for each in token.children or () if each.type == kind
        ]


PAGES = {
    page.name: page for page in map(Page, sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]))
}
BLOCKS = [block for page in PAGES.values() for block in page.blocks()]


def commands_of(script):
    """The words of each command in a shell script, without comments."""
    commands = []
    lines = re.findall(r"""(?:#.*|"[^"]*"|'[^']*'|.)+""", script.replace("\\\n", " "))
    for line in lines:
        commands.append([])
        for word in shlex.split(line, comments=True):
            if word in ("&&", "||", "|"):
                commands.append([])
            else:
                commands[-1].append(word)
    return list(filter(None, commands))


def find_excerpt(paragraph, source):
    """Where a paragraph of code stands in `source`, however that is indented; or None."""
    return re.search(r"\s+".join(map(re.escape, paragraph.split())), source)
