"""A note as HTML. Its own HTML stays text, its images are not loaded, and its links lead to notes or to the web."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup

from dsh_memory_mcp.notes import excerpts, links

_WIKILINK = re.compile(r"!?\[\[([^\[\]\n]{1,500})\]\]")
_WEB = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MARKERS = re.compile(rf"^[ \t]*(?:{excerpts.OPEN}|{excerpts.CLOSE})[ \t]*\r?$", re.MULTILINE)


def render(text: str, address_of: Callable[[str], str | None]) -> Markup:
    """`address_of` gives the address for a link's target, or None if it dangles."""
    parser = MarkdownIt("js-default")  # this preset escapes HTML
    parser.inline.ruler.before("link", "wikilink", _wikilink)
    blocks = parser.parse(_MARKERS.sub("", text))
    for block in blocks:
        if block.type in ("heading_open", "heading_close"):
            block.tag = f"h{min(int(block.tag[1]) + 1, 6)}"  # the page has its own h1
        if style := block.attrs.pop("style", None):  # a column's alignment; the page allows no inline style
            block.attrSet("class", str(style).replace("text-align:", "align-"))
        if block.children:
            block.children = [part for token in block.children for part in _without_image(token)]
            for token in block.children:
                if token.type == "link_open":
                    _aim(token, address_of)
    return Markup(parser.renderer.render(blocks, parser.options, {}))


def _wikilink(state: StateInline, silent: bool) -> bool:
    match = _WIKILINK.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        state.push("link_open", "a", 1).meta["target"] = links.target(match[1])
        state.push("text", "", 0).content = match[1].partition("|")[2].strip() or match[1]
        state.push("link_close", "a", -1)
    state.pos = match.end()
    return True


def _without_image(token: Token) -> list[Token]:
    if token.type != "image":
        return [token]
    source = str(token.attrs["src"])
    label = Token("text", "", 0, content=token.content or source)
    return [Token("link_open", "a", 1, attrs={"href": source}), label, Token("link_close", "a", -1)]


def _aim(link: Token, address_of: Callable[[str], str | None]) -> None:
    written = str(link.attrs.pop("href", ""))
    if _WEB.match(written):
        link.attrs |= {"href": written, "rel": "noreferrer", "target": "_blank"}
    elif address := address_of(link.meta.get("target") or links.target(unquote(written))):
        link.attrSet("href", address)
    else:
        link.attrSet("class", "dangling")
