"""An audit as text."""

import textwrap

from fairjax.errors import printable
from fairjax.metrics.findings import KEYS, Findings
from fairjax.report import disclosure, tables, verdict


def audit(findings: Findings, *, by_cluster: bool = False) -> str:
    """The verdict, the metrics with their uncertainty, and optionally each cluster's groups."""
    findings = disclosure.pooled_only(findings)
    parts = ["\n".join(map(_filled, [verdict.overall(findings)[0], *verdict.remarks(findings)]))]
    for found in verdict.verdicts(findings):
        lines = (_filled(text, "  ") for text in (found.detail, found.remedy) if text)
        parts.append("\n".join([f"{found.question}: {found.answer}.", *lines]))
    for name, answer, detail in verdict.by_attribute(findings.get("separately", {})):
        parts.append(f"By {printable(name)}: {answer}.\n{_filled(detail, '  ')}")
    if rows := findings.get("k_choice"):
        parts.append(f"Each k, on the fitted rows:\n{tables.markdown(*tables.k_choice(rows))}")
    parts.append(_metrics(findings))
    if by_cluster:
        parts.append(_cells(findings))
    return "\n\n".join(parts)


def _filled(text: str, indent: str = "") -> str:
    lines = textwrap.fill(printable(text), 100 - len(indent), break_on_hyphens=False)
    return textwrap.indent(lines, indent)


def _metrics(findings: Findings) -> str:
    """Intervals and chance are those of the last column of values."""
    own = verdict.judged_on(findings)
    values = {"value": findings} if own is findings else {"all rows": findings, "kept out": own}
    if any(abs(value - own[name]) > 1e-9 for name, value in own["judged"].items()):
        values["judged cells"] = own | own["judged"]
    rows = []
    for name in (name for name in (*KEYS, "cost_ratio") if findings[name] is not None):
        interval, chance = own["intervals"].get(name, ()), own["chance"].get(name)
        tests = (tables.figure(chance["mean"]), f"{chance['p_value']:.3f}") if chance else ("", "")
        shown = (tables.figure(column[name]) for column in values.values())
        rows.append([name, *shown, " to ".join(map(tables.figure, interval)), *tests])
    return tables.markdown(["metric", *values, "95% interval", "by chance", "p"], rows)


def _cells(findings: Findings) -> str:
    shown = [name for name in ("mean_confidence", "accuracy") if findings[name] is not None]
    rows = []
    for cluster in ({"cluster": "all", "groups": findings["groups"]}, *findings["clusters"]):
        for cell in cluster["groups"]:
            names = printable(cluster["cluster"]), printable(cell["group"])
            figures = (tables.figure(cell[name]) for name in shown)
            rows.append([*names, f"{cell['rows']:,}", f"{cell['share']:.1%}", *figures])
    return tables.markdown(["cluster", "group", "rows", "share", *shown], rows)
