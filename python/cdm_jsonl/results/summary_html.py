"""A result's summary as HTML, for notebooks."""

from collections.abc import Iterator
from html import escape

from cdm_jsonl.results.markup import AMBER, GREEN, GREY, MUTED, RED, aside, bar, callout, code, heading, row, span
from cdm_jsonl.results.summary import UNCHECKED_TITLE, Share, Summary
from cdm_jsonl.results.wording import MIXED_TITLE, cause_extent, cause_text, path_excerpt, percent, plural, printable


def summary_blocks(summary: Summary) -> Iterator[str]:
    colour = RED if summary.blocked_reasons or summary.failed_files else AMBER if summary.shares else GREEN
    badge = f"padding:.1em .7em;border-radius:1em;font-weight:600;background:rgba({colour},.28)"
    totals = "".join(f"<span><b>{count:,}</b> {name}</span>" for name, count in summary.shown_counts())
    yield (
        '<div style="display:flex;flex-wrap:wrap;gap:.3em 1.1em;align-items:baseline;margin-bottom:.4em">'
        f"{span(summary.status, badge)}{totals}{span(summary.extent, MUTED)}</div>"
    )
    yield from (callout(f"Blocked: {printable(reason)}", RED) for reason in summary.blocked_reasons)
    yield from (aside(note) for note in summary.notes)
    if summary.shares:
        yield heading("Top causes")
    yield from (_cause_row(summary, share) for share in summary.shares)
    if summary.more_causes:
        yield aside(f"and {plural(summary.more_causes, 'more cause')}, in .causes")
    if summary.undeclared:
        yield heading(summary.undeclared_title)
    yield from (_field_row(summary, *field) for field in summary.undeclared)
    if summary.more_undeclared:
        yield aside(f"and {plural(summary.more_undeclared, 'more field')}, in .undeclared")
    if summary.converted:
        yield heading(summary.converted_title)
    for table, pointer, count in summary.converted:
        yield _field_row(summary, table, pointer, plural(count, "value"))
    if summary.more_converted:
        yield aside(f"and {plural(summary.more_converted, 'more field')}, in .converted")
    if summary.mixed:
        yield heading(MIXED_TITLE)
    yield from (callout(line, AMBER) for line in summary.mixed)
    if summary.unchecked:
        yield heading(UNCHECKED_TITLE)
    yield from (callout(line, AMBER) for line in summary.unchecked)
    yield from (callout(advice, GREY) for advice in summary.advice)


def _cause_row(summary: Summary, share: Share) -> str:
    pointer, problem, example, detail = cause_text(share.cause)
    evidence = f", for example {code(example)}" if example else f" ({escape(detail)})" if detail else ""
    subject = escape(summary.table_label(share.cause["table_name"])) + (f"{code(pointer)} " if pointer else "")
    return row(
        f"{bar([(share.fraction, RED)])}{span(percent(share.fraction), 'flex:none;width:2.9em;text-align:right')}"
        f"<div>{subject}{escape(problem)}"
        f'<div style="font-size:.92em;{MUTED}">{escape(cause_extent(share.cause))}{evidence}</div></div>'
    )


def _field_row(summary: Summary, table: str, pointer: str, extent: str, suggestion: str | None = None) -> str:
    guess = f"<span>did you mean {code(path_excerpt(suggestion))}?</span>" if suggestion else ""
    subject = escape(summary.table_label(table)) + code(path_excerpt(pointer))
    return row(f"<span>{subject}</span>{span(extent, MUTED)}{guess}")
