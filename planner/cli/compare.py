"""`studyfolio compare`."""

import math
import re
from typing import Any

import click

from planner.analysis.compare.call import compare, load_all
from planner.cli.shared.delivery import Delivery
from planner.cli.shared.planning import budget_option
from planner.cli.shared.sweeps import sweep_options
from planner.cli.shared.workers import progress_bar, workers
from planner.report.numbers import percent

_RANGE = re.compile(r"([^:]+):([^:]+):\s*(\d{1,9})\s*")


def _varied(_ctx: object, _param: object, texts: tuple[str, ...]) -> dict[str, list[float]]:
    varied: dict[str, list[float]] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.rpartition("="))
        if key in varied:
            raise click.BadParameter(f"{key!r} is given twice. List all its values at once.")
        if re.search(r",0\d", values):
            raise click.BadParameter(f"in {text!r}, commas separate values. Write 1000, not 1,000.")
        try:
            varied[key] = _values(values)
        except ValueError:
            key = ""
        if not key:
            raise click.BadParameter(f"write {text!r} as KEY=1,2,5 or KEY=FIRST:LAST:STEPS.")
    return varied


def _values(text: str) -> list[float]:
    from scenarios.variation.grid import check_size

    if not (match := _RANGE.fullmatch(text)):
        return [float(value) for value in text.split(",")]
    first, last, steps = float(match[1]), float(match[2]), int(match[3])
    if steps < 2 or not math.isfinite(last - first):
        raise ValueError(text)
    try:
        check_size(steps)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    inner = (first + (last - first) * i / (steps - 1) for i in range(1, steps - 1))
    # Rounded to a thousandth of a step or finer, so that a scenario's name stays readable.
    places = 3 - math.floor(math.log10(abs(last - first) / (steps - 1) or 1))
    return [first, *(round(value, places) for value in inner), last]


@click.command("compare")
@click.argument("scenarios", metavar="SCENARIO...", nargs=-1, required=True)
@click.option(
    "--vary",
    multiple=True,
    callback=_varied,
    metavar="KEY=V1,V2",
    help="Plan at each value, or at FIRST:LAST:STEPS. Repeat it for a grid.",
)
@click.option(
    "--variants/--no-variants", default=True, help="Use the files' variants.  [default: yes]"
)
@click.option(
    "--sensitivity/--no-sensitivity",
    default=None,
    help="Rank the first scenario's assumptions.  [default: if it stands alone]",
)
@budget_option
@sweep_options
def command(
    scenarios: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    columns: dict[str, str],
    delivery: Delivery,
    **options: Any,
) -> None:
    """\b
    Examples:
      studyfolio compare scenario.toml --report comparison.html
      studyfolio compare low.toml high.toml
      studyfolio compare scenario.toml --vary cost_factor.experiment=0.5,1,2

    Set the plans of several scenarios side by side, score each under the others' assumptions, and
    find the one plan that does best in its worst case. Ctrl-C keeps what is done.

    \b
    Keys: budget, bias_correlation, experiment_sd, deadline_months,
      limits.NAME, family.NAME.FIELD, study.NAME.FIELD, setup.NAME.FIELD,
      question.NAME.FIELD, cost_factor.all, cost_factor.KIND,
      cost_factor.FAMILY, cost_factor.NAME
    """
    loaded = load_all(scenarios, columns)
    delivery.check(path for scenario in loaded for path in scenario.files)
    as_json = delivery.as_json or any(path.suffix.lower() == ".json" for path in delivery.paths)
    with workers(jobs, scheduler) as executor, progress_bar("Planning") as progress:

        def show_gap(gap: float) -> None:
            if progress and gap < math.inf:
                progress.describe(f"Robust plan within {percent(gap)} of the best")

        result = compare(
            loaded, power=as_json, executor=executor, progress=progress, proving=show_gap, **options
        )
    delivery.deliver(result)
    if result.interrupted:
        raise KeyboardInterrupt
