"""Markdown as Obsidian shows it. HTML in it stays text, and nothing is loaded from the web."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from posixpath import splitext
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.gfm_autolink import gfm_autolink_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from dsh_memory_mcp.memory.browsing import Vault
from dsh_memory_mcp.notes import excerpts, links, workspace

PICTURES = {
    ".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp",
    ".avif": "image/avif", ".bmp": "image/bmp", ".svg": "image/svg+xml",
}  # fmt: skip

_WIKILINK = re.compile(r"(!?)\[\[([^\[\]\n]{1,500})\]\]")
_HIGHLIGHT = re.compile(r"==(?=\S)([^=\n]{1,1000})(?<=\S)==")
_COMMENT = re.compile(r"%%.{0,10000}?%%", re.DOTALL)
_TAG = re.compile(r"(?<!\S)#[\w/-]*[^\W\d][\w/-]*")
_CALLOUT = re.compile(r"\[!([\w-]{1,30})\]([+-]?)[ \t]*")
_BLOCK_ID = re.compile(r"(?:^|\s)(\^[A-Za-z0-9-]{1,50})$")
_WEB = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MARKERS = re.compile(rf"^[ \t]*(?:{excerpts.OPEN}|{excerpts.CLOSE})[ \t]*\r?$", re.MULTILINE)
_MAX_EMBEDS = 20


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """Of a text that is rendered."""

    path: str
    vault: Vault
    url: Callable[..., str]  # of a page of the panel, with its query
    label: str = ""  # sets its footnotes apart from others on the page
    embeds: int = _MAX_EMBEDS  # how many notes it may show inside itself


def render(text: str, around: Surroundings, section: str = "") -> Markup:
    """All of the text, or only what lies under a heading or has a block's id."""
    parser = MarkdownIt("js-default", {"breaks": True})  # this preset escapes HTML
    parser.use(footnote_plugin).use(tasklists_plugin).use(gfm_autolink_plugin)
    parser.inline.ruler.before("link", "obsidian", _obsidian_inline)
    environment = {"docId": around.label} if around.label else {}
    blocks = parser.parse(_MARKERS.sub("", text), environment)
    _add_anchors(blocks)
    blocks = _with_callouts(_section(blocks, anchor(section)) if section else blocks)
    embedded = 0
    for block in blocks:
        if block.type in ("heading_open", "heading_close"):
            block.tag = f"h{min(int(block.tag[1]) + 1, 6)}"  # the page has its own h1
        if style := block.attrs.pop("style", None):  # a column's alignment; the page allows no inline style
            block.attrSet("class", str(style).replace("text-align:", "align-"))
        parts: list[Token] = []
        for token in block.children or ():
            embedded += token.type == "image"
            parts += _linked(token, around if embedded <= around.embeds else replace(around, embeds=0))
        block.children = parts
    for opening, inline, closing in zip(blocks, blocks[1:], blocks[2:], strict=False):
        if opening.type == "paragraph_open" and any(token.block for token in inline.children or ()):
            opening.tag = closing.tag = "div"  # a paragraph cannot hold a note
    return Markup(parser.renderer.render(blocks, parser.options, environment))


def anchor(heading: str) -> str:
    """The same for a heading as it is written, as Obsidian links to it, and as GitHub does."""
    return "at-" + "-".join(re.findall(r"[^\W_]+", heading.rpartition("#")[2].casefold() or heading.casefold()))


def _obsidian_inline(state: StateInline, silent: bool) -> bool:
    """Wikilinks, embeds, highlights, tags and comments."""
    matches = (each.match(state.src, state.pos, state.posMax) for each in (_WIKILINK, _HIGHLIGHT, _TAG, _COMMENT))
    if not (match := next(filter(None, matches), None)):
        return False
    if silent or match.re is _COMMENT:
        pass
    elif match.re is _WIKILINK:
        address, label = [*re.split(r"\\?\|", match[2], maxsplit=1), ""][:2]
        label = label.strip() or " › ".join(filter(None, address.split("#")))
        if match[1]:
            image = state.push("image", "img", 0)
            image.content, image.meta["address"] = label, address
        else:
            state.push("link_open", "a", 1).meta["address"] = address
            state.push("text", "", 0).content = label
            state.push("link_close", "a", -1)
    else:
        is_tag = match.re is _TAG
        state.push("span_open", "span" if is_tag else "mark", 1).attrs |= {"class": "tag"} if is_tag else {}
        state.push("text", "", 0).content = match[0] if is_tag else match[1]
        state.push("span_close", "span" if is_tag else "mark", -1)
    state.pos = match.end()
    return True


def _add_anchors(blocks: list[Token]) -> None:
    for index, (opening, inline) in enumerate(pairwise(blocks)):
        last = inline.children[-1] if inline.children else None
        if opening.type == "heading_open":
            opening.attrSet("id", anchor(inline.content.replace("#", " ")))
        elif last and last.type == "text" and (block_id := _BLOCK_ID.search(last.content[-60:])):
            last.content = last.content.removesuffix(block_id[0])
            (blocks[index - 1] if opening.hidden else opening).attrSet("id", anchor(block_id[1]))


def _section(blocks: list[Token], wanted: str) -> list[Token]:
    """From the block with this anchor to its end, or from such a heading to the next of its rank."""
    start = next((index for index, block in enumerate(blocks) if block.attrs.get("id") == wanted), None)
    if start is None:
        return blocks
    first = blocks[start]
    for index, block in enumerate(blocks[start + 1 :], start + 1):
        if first.type != "heading_open" and block.level == first.level:
            return blocks[start : index + 1]
        if block.level < first.level or (block.type == first.type == "heading_open" and block.tag <= first.tag):
            return blocks[start:index]
    return blocks[start:]


def _with_callouts(blocks: list[Token]) -> list[Token]:
    """A quote that begins with `[!type]` becomes a box, whose title is the rest of that line."""
    done, quotes = list[Token](), list[Token]()
    for index, block in enumerate(blocks):
        if block.type == "blockquote_open":
            quotes.append(block)
        elif block.type == "blockquote_close":
            block.tag = quotes.pop().tag
        elif index > 1 and blocks[index - 2].type == "blockquote_open" and block.children:
            line = block.children
            if blocks[index - 1].type == "paragraph_open" and (callout := _CALLOUT.match(line[0].content)):
                end = next((at for at, token in enumerate(line) if token.type.endswith("break")), len(line))
                line[0].content = line[0].content[callout.end() :]
                title, block.children = line[:end], line[end + 1 :]
                done[-1:-1] = _callout(quotes[-1], callout[1].lower(), callout[2], title)
        done.append(block)
    return done


def _callout(quote: Token, kind: str, fold: str, title: list[Token]) -> list[Token]:
    quote.tag, title_tag = ("details", "summary") if fold else ("aside", "header")
    quote.attrs |= {"class": "callout", "data-callout": kind} | ({"open": ""} if fold == "+" else {})
    if not any(token.content for token in title):
        title = [Token("text", "", 0, content=kind.capitalize())]
    inline = Token("inline", "", 0, children=title)
    return [Token("title_open", title_tag, 1), inline, Token("title_close", title_tag, -1)]


def _linked(token: Token, around: Surroundings) -> Iterator[Token]:
    """A link leads to a page of the panel or to the web. Only the workspace's own pictures and notes are embedded."""
    if token.type not in ("link_open", "image"):
        yield token
        return
    written = str(token.attrs.get("href") or token.attrs.get("src") or "")
    link = Token("link_open", "a", 1, attrs={"class": "dangling"})
    target, _, place = (token.meta.get("address") or unquote(written)).partition("#")
    target, fragment = links.target(target), f"#{anchor(place)}" if place else ""
    if _WEB.match(written):
        link.attrs = {"href": written, "rel": "noreferrer", "target": "_blank"}
    elif not target:
        link.attrs = {"href": fragment} if fragment else link.attrs
    elif path := around.vault.file(target, around.path):
        link.attrs = {"href": around.url("/read", path=path) + fragment}
        if token.type == "image" and around.embeds and workspace.is_note(path):
            inside = replace(around, path=path, label=anchor(path), embeds=0)
            note = render(around.vault.body(path), inside, place)
            html = Markup('<div class="embed"><a href="{}">{}</a>{}</div>').format(link.attrs["href"], target, note)
            yield Token("html_inline", "", 0, content=html, block=True)
            return
    elif splitext(target)[1] and (path := around.vault.attachment(target, around.path)):
        link.attrs = {"href": around.url("/attachment", path=path)}
        if token.type == "image" and splitext(path)[1].lower() in PICTURES:
            yield _picture(str(link.attrs["href"]), token.content)
            return
    yield link
    if token.type == "image":
        yield from (Token("text", "", 0, content=token.content or written), Token("link_close", "a", -1))


def _picture(address: str, label: str) -> Token:
    """In Obsidian a label may end in a width, as in `diagram|300` or `300x200`."""
    size = re.search(r"(?:^|\|)(\d{1,4})(?:x\d{1,4})?$", label)
    description = Token("text", "", 0, content=label[: size.start()] if size else label)
    return Token(
        "image", "img", 0, attrs={"src": address} | ({"width": size[1]} if size else {}), children=[description]
    )
