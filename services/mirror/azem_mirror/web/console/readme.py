"""A plugin's README as HTML that loads nothing and runs nothing."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from azem_core.redact import without_keys
from azem_core.trees.memory import File
from azem_core.vetting.hidden import visible
from azem_mirror.web.console.listings import text_of

_MOST_BYTES = 64 * 1024
# A short text can ask for a huge table, or repeat one long link by reference.
_MOST_CELLS = 30_000
_MOST_ADDRESS_CHARACTERS = 500_000
_NAMES = ("readme.md", "readme.markdown", "readme")
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


class Readme(NamedTuple):
    path: str
    html: Markup
    is_cut: bool


def of(files: Mapping[str, File]) -> Readme | None:
    path = min((path for path in files if path.lower() in _NAMES), default=None)
    if path is None:
        return None
    text = without_keys(text_of(path, files[path].read(0, _MOST_BYTES)))
    return Readme(path, html_of(text), files[path].size > _MOST_BYTES)


@lru_cache(32)
def html_of(text: str) -> Markup:
    # Before parsing, which pads every short row of a table to its full width.
    lines = re.split(r"[\r\n]", text)
    if len(lines) * max(line.count("|") for line in lines) > _MOST_CELLS:
        return _plain(text)
    blocks = _MARKDOWN.parse(text)
    for block in blocks:
        # A table's alignment is an inline style, and a fence's language a class.
        block.attrs.pop("style", None)
        block.info = ""
        block.content = visible(block.content)
        if block.type in ("heading_open", "heading_close"):
            block.tag = f"h{min(int(block.tag[1]) + 2, 6)}"
        if block.children:
            block.children = _tamed(block.children)
    inlines = (token for block in blocks for token in block.children or ())
    addresses = sum(len(str(token.attrs.get("href", ""))) for token in inlines)
    if addresses > _MOST_ADDRESS_CHARACTERS:
        return _plain(text)
    return Markup(_MARKDOWN.renderer.render(blocks, _MARKDOWN.options, {}))


def _plain(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(visible(text))


def _tamed(tokens: list[Token]) -> list[Token]:
    """Replace each image by its description, and each link that is not http(s) by its text."""
    kept = []
    is_web_link = False
    for token in tokens:
        if token.type == "link_open":
            address = str(token.attrs["href"])
            is_web_link = bool(_WEB_ADDRESS.match(address))
            token.attrs = {"href": address, "rel": "noopener noreferrer"}
        if token.type == "image":
            kept.append(Token("text", "", 0, content=f"[{visible(token.content) or 'image'}]"))
        elif is_web_link or token.type not in ("link_open", "link_close"):
            # After parsing, since an entity such as &#x202E; spells a hidden character too.
            token.content = visible(token.content)
            kept.append(token)
    return kept
