"""An audit as text."""

import textwrap

from fairjax.errors import printable
from fairjax.metrics.findings import Findings
from fairjax.metrics.scores import KEYS
from fairjax.report import disclosure, outcome_tables, tables, verdict


def audit(findings: Findings, *, by_cluster: bool = False) -> str:
    """Writes the verdicts, and the metrics with their uncertainty.

    Args:
        findings: The result of `metrics.examine`.
        by_cluster: Add a table of each cluster's groups.

    Returns:
        Text for a terminal, in which rare groups are pooled.
    """
    findings = disclosure.pooled_only(findings)
    headline, _ = verdict.overall(findings)
    sections = ["\n".join(map(_wrapped, [headline, *verdict.remarks(findings)]))]
    if outcomes := outcome_tables.of_lines(findings.get("outcomes") or (), {}):
        table = "\n".join(map(printable, outcome_tables.as_text(outcomes).splitlines()))
        sections.append(f"Outcomes, with 95% intervals:\n{table}")
    for check in verdict.verdicts(findings):
        lines = [_wrapped(text, "  ") for text in (check.detail, check.remedy) if text]
        sections.append("\n".join([f"{check.question}: {check.answer}.", *lines]))
    for name, answer, detail in verdict.by_attribute(findings.get("separately", {})):
        sections.append(f"By {printable(name)}: {answer}.\n{_wrapped(detail, '  ')}")
    if findings.get("k_choice"):
        table = tables.markdown(*tables.k_choice(findings["k_choice"]))
        sections.append(f"Each k, on the fitted rows:\n{table}")
    elif likelihood := (findings.get("fit") or {}).get("likelihood"):
        sections.append(
            f"The mixture has a log-likelihood of {likelihood['log_likelihood']:,}, a BIC of "
            f"{likelihood['bic']:,} and an entropy of {likelihood['entropy']:.2f}."
        )
    if any(findings[name] is not None for name in KEYS):
        sections.append(_metrics_table(findings))
    if by_cluster:
        sections.append(_cells_table(findings))
    return "\n\n".join(sections)


def _wrapped(text: str, indent: str = "") -> str:
    lines = textwrap.fill(printable(text), 100 - len(indent), break_on_hyphens=False)
    return textwrap.indent(lines, indent)


def _metrics_table(findings: Findings) -> str:
    """Each metric's values, and the interval and the test of the last column of values."""
    tested = verdict.judged_on(findings)
    if tested is findings:
        columns = {"value": findings}
    else:
        columns = {"all rows": findings, "kept out": tested}
    if any(abs(value - tested[name]) > 1e-9 for name, value in tested["judged"].items()):
        columns["judged cells"] = tested | tested["judged"]
    rows = []
    for name in (*KEYS, "cost_ratio"):
        if findings[name] is None:
            continue
        values = [tables.figure(column[name]) for column in columns.values()]
        interval = " to ".join(map(tables.figure, tested["intervals"].get(name, ())))
        chance = tested["chance"].get(name)
        test = (tables.figure(chance["mean"]), f"{chance['p_value']:.3f}") if chance else ("", "")
        rows.append([name, *values, interval, *test])
    return tables.markdown(["metric", *columns, "95% interval", "by chance", "p"], rows)


def _cells_table(findings: Findings) -> str:
    shown = [name for name in ("mean_confidence", "accuracy") if findings[name] is not None]
    rows = []
    for cluster in ({"cluster": "all", "groups": findings["groups"]}, *findings["clusters"]):
        for cell in cluster["groups"]:
            names = printable(cluster["cluster"]), printable(cell["group"])
            figures = (tables.figure(cell[name]) for name in shown)
            rows.append([*names, f"{cell['rows']:,}", f"{cell['share']:.1%}", *figures])
    return tables.markdown(["cluster", "group", "rows", "share", *shown], rows)
