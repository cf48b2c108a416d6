"""Reads the causes from a Markdown report."""

from __future__ import annotations

import dataclasses
import re

from tests.support.project import Project


@dataclasses.dataclass
class Cause:
    rank: int
    cases: int
    title: str
    overloads: list[str]
    example: str
    supported: bool


def causes_of(project: Project) -> list[Cause]:
    report = project.artifact("*_report.md").read_text()
    tables = report.partition("CAUSES")[2].partition("\n### ")[0]
    assert "\nAnd " not in tables, "the report does not list them all"
    causes = []
    for text, supported in zip(tables.partition("Not supported:")[::2], [True, False], strict=True):
        for row in re.findall(r"^\| (\d+) \| (\d+) \| (.*) \| (.*) \| (.*) \|$", text, re.M):
            rank, cases, title, overloads, example = row
            title = title.strip("`").strip()
            overloads = re.findall(r"`([^`]+)`", overloads)
            causes.append(
                Cause(int(rank), int(cases), title, overloads, example.strip("`"), supported)
            )
    return sorted(causes, key=lambda cause: cause.rank)


def names(cause: Cause, fault: str) -> bool:
    """Whether it has an overload of the fault's operator."""
    operator = fault.split(":")[1].partition(".")[0]
    return any(o.removeprefix("aten::").partition(".")[0] == operator for o in cause.overloads)
