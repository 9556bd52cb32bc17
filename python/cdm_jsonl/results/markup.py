"""The pieces of HTML for notebooks. Each takes plain text and escapes it, unless it says otherwise.

Text inherits the page's colour and fills are translucent, so it suits light and dark themes alike. Styles are inline
because notebook viewers strip style sheets.
"""

from collections.abc import Iterable
from html import escape

GREEN, AMBER, RED, GREY, BLUE = "46,160,67", "210,153,34", "229,83,75", "128,128,128", "56,139,253"
TEAL, PURPLE, PINK = "57,184,200", "163,113,247", "219,109,160"
TYPE_COLOURS = {"integer": BLUE, "number": TEAL, "string": GREEN, "boolean": PURPLE}
TYPE_COLOURS |= {"array": AMBER, "object": PINK, "null": GREY}
MUTED = "opacity:.75"
RULE = f"border-top:1px solid rgba({GREY},.25)"
MONOSPACE = "font:.92em ui-monospace,monospace"


def page(blocks: Iterable[str]) -> str:
    """Of HTML. The two classes stop Jupyter's MathJax from typesetting users' text between dollar signs."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:14px/1.45 system-ui,sans-serif;max-width:72em;'
        f'overflow-wrap:anywhere">{"".join(blocks)}</div>'
    )


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Of HTML. It scrolls, and overrides the stripes and the alignment that Jupyter gives tables."""
    style = "padding:.25em .9em .25em 0;text-align:left;white-space:pre;max-width:none;border:none"
    head = "".join(f'<th style="{style};vertical-align:bottom">{cell}</th>' for cell in header)
    lines = ["".join(f'<td style="{style};{RULE}">{cell}</td>' for cell in row) for row in rows]
    body = "".join(f'<tr style="background:none">{line}</tr>' for line in lines)
    return (
        '<div style="overflow:auto;max-height:42em">'
        '<table style="border-collapse:collapse;font:inherit;color:inherit;margin:0;table-layout:auto">'
        f'<thead style="border:none"><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def bar(shares: Iterable[tuple[float, str]]) -> str:
    """Each share comes with its colour. A small one stays visible."""
    parts = "".join(f'<div style="width:{max(share, 0.03):.1%};background:rgb({rgb})"></div>' for share, rgb in shares)
    style = f"width:7em;height:.65em;border-radius:.2em;overflow:hidden;background:rgba({GREY},.2)"
    return f'<div style="display:inline-flex;flex:none;{style}">{parts}</div>'


def span(text: str, style: str) -> str:
    return f'<span style="{style}">{escape(text)}</span>'


def code(text: str) -> str:
    style = f"{MONOSPACE};color:inherit;padding:.1em .3em;background:rgba({GREY},.16)"
    return f'<code style="{style};border-radius:.25em">{escape(text)}</code>'


def heading(text: str) -> str:
    return f'<div style="font-weight:600;margin:.9em 0 .3em">{escape(text)}</div>'


def aside(text: str) -> str:
    return f'<div style="{MUTED}">{escape(text)}</div>'


def callout(text: str, colour: str) -> str:
    style = f"margin:.6em 0;padding:.3em .8em;border-left:3px solid rgb({colour});background:rgba({colour},.12)"
    return f'<div style="{style}">{escape(text)}</div>'


def row(content: str) -> str:
    """Of HTML."""
    return f'<div style="display:flex;gap:.8em;align-items:baseline;padding:.35em 0;{RULE}">{content}</div>'
