"""What an audit found, in plain words, and which flag addresses each failure."""

from fairjax.report.verdict.check import Verdict, has_groups, judged_on
from fairjax.report.verdict.gaps import beyond_chance, confidence, errors
from fairjax.report.verdict.rates import four_fifths
from fairjax.report.verdict.statements import STRONG_PROXY
from fairjax.report.verdict.summary import (
    NOT_BALANCE,
    ONLY_AUDITED,
    by_attribute,
    overall,
    remarks,
    verdicts,
)
