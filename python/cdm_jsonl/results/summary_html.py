"""A result's summary as HTML, for notebooks.

Text inherits the page's colour and fills are translucent, so it suits light and dark themes alike. Styles are inline
because notebook viewers strip style sheets.
"""

from collections.abc import Iterator
from html import escape

from cdm_jsonl.results.summary import UNCHECKED_TITLE, Share, Summary, UndeclaredField, percent
from cdm_jsonl.results.wording import MIXED_TITLE, cause_extent, cause_text, path_excerpt, plural, printable

_GREEN, _AMBER, _RED, _GREY = "46,160,67", "210,153,34", "229,83,75", "128,128,128"
_MUTED = "opacity:.75"
_ROW = f"display:flex;gap:.8em;align-items:baseline;padding:.35em 0;border-top:1px solid rgba({_GREY},.25)"


def render_html(summary: Summary) -> str:
    # The two classes stop Jupyter's MathJax from typesetting users' text between dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:14px/1.45 system-ui,sans-serif;max-width:60em;'
        f'overflow-wrap:anywhere">{"".join(_blocks(summary))}</div>'
    )


def _blocks(summary: Summary) -> Iterator[str]:
    colour = _RED if summary.blocked_reasons or summary.failed_files else _AMBER if summary.shares else _GREEN
    badge = f"padding:.1em .7em;border-radius:1em;font-weight:600;background:rgba({colour},.28)"
    totals = "".join(f"<span><b>{count:,}</b> {name}</span>" for name, count in summary.shown_counts())
    yield (
        '<div style="display:flex;flex-wrap:wrap;gap:.3em 1.1em;align-items:baseline;margin-bottom:.4em">'
        f'<span style="{badge}">{escape(summary.status)}</span>{totals}'
        f'<span style="{_MUTED}">{summary.extent}</span></div>'
    )
    yield from (_callout(f"Blocked: {printable(reason)}", _RED) for reason in summary.blocked_reasons)
    yield from (_aside(note) for note in summary.notes)
    if summary.shares:
        yield _heading("Top causes")
    yield from (_cause_row(summary, share) for share in summary.shares)
    if summary.more_causes:
        yield _aside(f"and {plural(summary.more_causes, 'more cause')}, in .causes")
    if summary.undeclared:
        yield _heading(summary.undeclared_title)
    yield from (_undeclared_row(summary, field) for field in summary.undeclared)
    if summary.more_undeclared:
        yield _aside(f"and {plural(summary.more_undeclared, 'more field')}, in .undeclared")
    if summary.mixed:
        yield _heading(MIXED_TITLE)
    yield from (_callout(line, _AMBER) for line in summary.mixed)
    if summary.unchecked:
        yield _heading(UNCHECKED_TITLE)
    yield from (_callout(line, _AMBER) for line in summary.unchecked)
    yield from (_callout(advice, _GREY) for advice in summary.advice)


def _cause_row(summary: Summary, share: Share) -> str:
    pointer, problem, example, detail = cause_text(share.cause)
    evidence = f", for example {_code(example)}" if example else f" ({escape(detail)})" if detail else ""
    subject = escape(summary.table_label(share.cause["table_name"])) + (f"{_code(pointer)} " if pointer else "")
    return (
        f'<div style="{_ROW}">'
        f'<div style="flex:none;width:7em;height:.65em;border-radius:.2em;background:rgba({_GREY},.2)">'
        f'<div style="width:{max(share.fraction, 0.02):.1%};height:100%;border-radius:.2em;background:rgb({_RED})">'
        "</div></div>"
        f'<div style="flex:none;width:2.9em;text-align:right">{escape(percent(share.fraction))}</div>'
        f"<div>{subject}{escape(problem)}"
        f'<div style="font-size:.92em;{_MUTED}">{escape(cause_extent(share.cause))}'
        f"{evidence}</div></div></div>"
    )


def _undeclared_row(summary: Summary, field: UndeclaredField) -> str:
    guess = f"<span>did you mean {_code(path_excerpt(field.suggestion))}?</span>" if field.suggestion else ""
    return (
        f'<div style="{_ROW}"><span>{escape(summary.table_label(field.table))}{_code(path_excerpt(field.pointer))}'
        f'</span><span style="{_MUTED}">{plural(field.occurrences, "time")}</span>{guess}</div>'
    )


def _code(text: str) -> str:
    style = f"font:.92em ui-monospace,monospace;color:inherit;padding:.1em .3em;background:rgba({_GREY},.16)"
    return f'<code style="{style};border-radius:.25em">{escape(text)}</code>'


def _heading(text: str) -> str:
    return f'<div style="font-weight:600;margin:.9em 0 .3em">{escape(text)}</div>'


def _aside(text: str) -> str:
    return f'<div style="{_MUTED}">{escape(text)}</div>'


def _callout(text: str, colour: str) -> str:
    style = f"margin:.6em 0;padding:.3em .8em;border-left:3px solid rgb({colour});background:rgba({colour},.12)"
    return f'<div style="{style}">{escape(text)}</div>'
