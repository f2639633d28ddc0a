"""`init FILE.xlsx`: a sheet of candidates to fill in, with its scenario beside it."""

import json
import re
from pathlib import Path
from typing import Any

from planner.report.spreadsheets import xlsx_bytes
from scenarios.examples import example, example_files, write_new
from scenarios.parts import Study

# A [[study]] section, with the comment above it.
_STUDY = re.compile(r"(?:^#.*\n)*^\[\[study\]\]\n(?:.+\n)*\n?", re.MULTILINE)
_FIRST_COLUMNS = ("name", "kind", "cost", "measure", "baseline", "sd", "follow_up", "units")
_LAST_COLUMNS = ("se", "unit_sd")
_NOTES = {
    "name": "Any name, different in each row.",
    "kind": "experiment, observational or calibration (a negative control).",
    "measure": "mean, risk, rate or hazard. If you know the study's SE, give se instead.",
    "units": "How many people or other units. Leave it empty to have the size chosen for you.",
    "cluster_size": "Units in a cluster: a number, or a range such as 5 to 60.",
    "uses": "Resources for one copy, as analysts=2; slots=1.",
}


def write_sheet(path: Path, name: str) -> list[Path]:
    """Write a bundled scenario with its studies in a workbook. Return the files, scenario first."""
    scenario_path = path.with_suffix(".toml")
    files = example_files(scenario_path, name)
    text = _STUDY.sub("", files[scenario_path].decode()).rstrip() + "\n"
    reference = f"studies = {json.dumps(path.name, ensure_ascii=False)}\n"
    files[scenario_path] = text.replace("\nbudget = ", f"\n{reference}budget = ", 1).encode()

    rows = [_row(study) for study in example(name).studies]
    middle = [key for key in Study.model_fields if key not in _LAST_COLUMNS]
    by_question = [key for row in rows for key in row if key.startswith("se.")]
    header = list(dict.fromkeys([*_FIRST_COLUMNS, *middle, *_LAST_COLUMNS, *by_question]))
    notes = {key: field.description or "" for key, field in Study.model_fields.items()} | _NOTES
    files[path] = xlsx_bytes(header, ([row.get(key) for key in header] for row in rows), notes)
    return write_new(files)


def _row(study: Study) -> dict[str, Any]:
    """Return a study's keys as the cells of a candidates table."""
    row = {key: getattr(study, key) for key in study.model_fields_set}
    row["requires"] = "; ".join(study.requires)
    row["excludes"] = "; ".join(study.excludes)
    row["uses"] = "; ".join(f"{name}={amount:g}" for name, amount in study.uses.items())
    if study.max_count == float("inf"):
        row["max_count"] = "inf"
    if isinstance(study.cluster_size, tuple):
        row["cluster_size"] = "{} to {}".format(*study.cluster_size)
    if isinstance(study.se, dict):
        row |= {f"se.{question}": se for question, se in row.pop("se").items()}
    return row
