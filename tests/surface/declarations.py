"""Reads the declarations of preprocessed headers. It knows only the C++ that ours use."""

import re
from dataclasses import dataclass, replace

_ATTRIBUTE = re.compile(r'__attribute__\(\(visibility\("default"\)\)\)|\[\[[\w:]+\]\]')
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\.\.\.|[\w.]+|::|[=!]=|&&|\S')
_SPARE_SPACE = re.compile(r" (?=::|[,.)}<>*&\[\]])|(?<=[({<\[~]) |(?<=::) |(?<=[\w>)\]]) (?=\()")
_CLOSING = {"(": ")", "{": "}"}
_NO_DATA = ("using", "typedef", "static", "static_assert", "friend", "template")


@dataclass(frozen=True)
class Declaration:
    # "class", "enum", "data" (a member), "function" (defined in a library) or "other".
    kind: str
    scope: tuple[str, ...]
    name: str
    text: str
    # Users may name it.
    public: bool
    # It is a template, or inside one.
    generic: bool
    enumerators: tuple[str, ...] = ()

    @property
    def qualified(self):
        return "::".join((*self.scope, self.name))


def _nested(tokens, closing=None):
    """A bracket and what it encloses become one list."""
    for token in tokens:
        if token == closing:
            return
        if token in _CLOSING:
            yield [token, *_nested(tokens, _CLOSING[token]), _CLOSING[token]]
        else:
            yield token


def _is(opening, item):
    return isinstance(item, list) and item[0] == opening


def _text(items):
    text = " ".join(_text(item) if isinstance(item, list) else item for item in items)
    text = _SPARE_SPACE.sub("", text)
    return re.sub(r"operator ([=!]=?) ", r"operator\1", text).replace("template<", "template <")


def _after_template(items):
    depth = 0
    for position, item in enumerate(items if items[0] == "template" else ()):
        depth += (item == "<") - (item == ">")
        if item == ">" and depth == 0:
            return items[position + 1 :]
    return items


def _statements(items):
    """Each statement's head, and its body in braces or None."""
    head, body = [], None
    for item in items:
        if item == ":" and head in (["public"], ["protected"], ["private"]):
            yield head, None
            head = []
        elif item == ";":
            if head:
                yield head, body
            head, body = [], None
        elif _is("{", item) and head[-1] != "=":
            body = item[1:-1]
            if head[0] != "typedef":  # Its name follows the body.
                yield head, body
                head, body = [], None
        else:
            head.append(item)


def _type(head, body, outer):
    words = _after_template(head)
    name = words[-1] if words[0] == "typedef" else next(x for x in words[1:] if x != "class")
    found = replace(outer, name=name, text=_text(head), generic=outer.generic or words != head)
    if "enum" in words:
        names = [item for before, item in zip([",", *body], body, strict=False) if before == ","]
        yield replace(found, kind="enum", enumerators=tuple(names))
    else:
        yield replace(found, kind="class")
        inner = replace(found, scope=(*outer.scope, name))
        yield from _scope(body, inner, in_class=True, visible="struct" in words)


def _member(head, body, outer, in_class):
    if body is not None and ":" in head:
        head = head[: head.index(":")]  # A constructor's initialisers.
    text, words = _text(head), _after_template(head)
    declarator = words[: words.index("=")] if "=" in words and "operator" not in words else words
    if not any(_is("(", item) for item in declarator):
        kind = "data" if in_class and head[0] not in _NO_DATA else "other"
        name = re.search(r"(\w+)(\[\w*\])?$", _text(declarator))
        return replace(outer, kind=kind, name=name[1] if name else "", text=text)
    inline = body is not None or head[0] in ("using", "static_assert") or head[-2:-1] == ["="]
    name = re.search(r"(operator\(\)|operator[^(]+|~?\w+)\(", _text(words))[1]
    text = text.removesuffix(" = default")
    return replace(outer, kind="other" if inline else "function", name=name, text=text)


def _scope(items, outer, in_class=False, visible=True):
    for head, body in _statements(items):
        here = replace(outer, public=outer.public and visible)
        keyword = _after_template(head)[0]
        if keyword in ("public", "protected", "private"):
            visible = keyword == "public"
        elif keyword == "namespace":
            scope = (*outer.scope, *head[1::2])
            yield from _scope(body, replace(outer, scope=scope, public="detail" not in scope))
        elif body is not None and keyword in ("class", "struct", "enum", "typedef"):
            yield from _type(head, body, here)
        else:
            yield _member(head, body, here, in_class)


def parse(source):
    tokens = iter(_TOKEN.findall(_ATTRIBUTE.sub("", source)))
    everywhere = Declaration("other", (), "", "", public=True, generic=False)
    return list(_scope(_nested(tokens), everywhere))
