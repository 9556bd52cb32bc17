"""One picture of every speed ratio against another tool, losses included."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmarks.report import Score

_MET, _MISSED, _NO_TARGET, _INK = "#2a7ab0", "#d9772b", "#9aa5ad", "#222222"


def draw(scores: list[Score], path: Path) -> None:
    shown = [score for score in scores if score.race.metric == "seconds" and score.ratio and not score.rival.is_ours]
    shown.sort(key=lambda score: list(dict.fromkeys(map(_group, scores))).index(_group(score)))
    figure = Figure(figsize=(8.5, 1.3 + 0.24 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for row, score in enumerate(shown):
        ratio, target = score.ratio, score.race.target
        # Bars grow from 1 on a log scale, so a loss points left and is as long as the same gain.
        axes.barh(row, ratio - 1, left=1, height=0.7, color={True: _MET, False: _MISSED, None: _NO_TARGET}[score.met])
        if target:
            axes.plot([target, target], [row - 0.42, row + 0.42], color=_INK, linewidth=1.2)
        label = f"{ratio:.1f}\N{MULTIPLICATION SIGN} {score.rival.label}"
        axes.text(max(ratio, target or 1, 1) * 1.06, row, label, va="center", fontsize=8)
    ratios = [1, *(score.ratio for score in shown)]
    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlim(min(ratios) * 0.8, max(ratios) * 5)
    axes.set_xlabel("Times as fast as the quickest rival (below 1 is slower)")
    axes.set_yticks(range(len(shown)), [score.race.name for score in shown], fontsize=8)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.axvline(1, color=_INK, linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    keys = [
        Patch(color=_MET, label="target met"),
        Patch(color=_MISSED, label="target missed"),
        Patch(color=_NO_TARGET, label="no target"),
        Line2D([], [], color=_INK, marker="|", markersize=10, linestyle="", label="target"),
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cdm_jsonl"}):
        figure.savefig(path, metadata={"Date": None})


def _group(score: Score) -> str:
    return score.race.name.partition("/")[0]
