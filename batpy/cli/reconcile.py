"""`batpy reconcile`: a table of material flows, balanced from the shell."""

import argparse
from pathlib import Path

from batpy.cli.outputs import check_output
from batpy.core.errors import DataError
from batpy.io.access import kind_of, replacing
from batpy.io.table_writers import TABLE_SUFFIXES
from batpy.reconciliation.flows import BCMaterialFlow
from batpy.reconciliation.flows.entries import UNCERTAINTIES
from batpy.reconciliation.flows.result import BalancedFlows
from batpy.reconciliation.solving.feasibility import Infeasible

_FIGURE_SUFFIXES = (".svg", ".pdf", ".png")
_EXAMPLES = """The table has the columns from and to, and value and uncertainty or min, mode and max.
Optional are name, period, material, unit, type, distribution and formula. An empty value is unmeasured.

examples:
  batpy reconcile flows.csv --uncertainty sd
  batpy reconcile copper.xlsx --uncertainty ci95-percent --boundary environment --robust"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EXAMPLES, argparse.RawDescriptionHelpFormatter
    parser.add_argument("file", help="a table of flows, as text or Excel")
    parser.add_argument("sheet", nargs="?", help="the sheet, if the workbook holds several")
    table = parser.add_argument_group("the table")
    meanings = "; ".join(f"{key}: {text}" for key, text in UNCERTAINTIES.items()).replace("%", "%%")
    table.add_argument("--uncertainty", choices=UNCERTAINTIES, help=f"what that column holds. {meanings}")
    table.add_argument("--default-uncertainty", type=float, metavar="PERCENT", help="for values that have none")
    table.add_argument(
        "--boundary", action="append", default=[], metavar="PROCESS",
        help="a process that is not balanced although it has inflows and outflows; may be repeated",
    )  # fmt: skip
    table.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, if in doubt")
    table.add_argument("--encoding", help="that of a text file which is not in UTF-8 or UTF-16, such as cp1252")
    run = parser.add_argument_group("the run")
    run.add_argument("--robust", action="store_true", help="allow for outliers, and give their probabilities")
    run.add_argument("--level", type=float, default=0.95, help="the probability of the intervals (default: 0.95)")
    run.add_argument("--seed", type=int, help="the same seed gives the same result")
    run.add_argument("--ess", type=float, help="the effective sample size to reach (default: 10000)")
    run.add_argument(
        "-o", "--output", help="the table to write, or .h5 or .root (default: FILE_reconciled.csv or .xlsx)"
    )
    run.add_argument(
        "--sankey", metavar="FILE", help="the diagram: .svg, .pdf, .png or none (default: beside the table)"
    )
    run.add_argument("--overwrite", action="store_true", help="replace the files of an earlier run")


def run(options: argparse.Namespace) -> None:
    given = ("uncertainty", "default_uncertainty", "boundary", "sheet", "decimal", "encoding")
    model = BCMaterialFlow(options.file, **{name: getattr(options, name) for name in given})
    table, *diagram = paths = _outputs(options)
    try:
        result = (model.allow_outliers() if options.robust else model).reconcile(
            level=options.level, seed=options.seed, ess=options.ess
        )
    except Infeasible as conflict:
        tests = model.gross_errors(seed=options.seed).summary()
        raise DataError(f"{conflict.finding} Widen or correct one of these, or pass --robust.\n{tests}") from None
    print(result.summary())
    result.save(table)
    for path in diagram:
        _draw(result, path)
    print(f"Wrote {' and '.join(map(str, paths))}")


def _outputs(options: argparse.Namespace) -> list[Path]:
    """The table and the diagram, checked before the fit takes its time."""
    source = Path(options.file).expanduser()
    table = Path(options.output or f"{source.stem}_reconciled{'.xlsx' if kind_of(source) == 'Excel' else '.csv'}")
    paths = {table: (*TABLE_SUFFIXES, ".h5", ".root")}
    if options.sankey != "none":
        paths[Path(options.sankey or table.parent / f"{table.stem}.svg")] = _FIGURE_SUFFIXES
    for path, suffixes in paths.items():
        if path.suffix.lower() not in suffixes:
            raise DataError(f"{path} must end in one of {', '.join(suffixes)}.")
        check_output(path, source, options.overwrite)
    return list(paths)


def _draw(result: BalancedFlows, path: Path) -> None:
    """One figure for all materials and periods, or for as many of the last as it holds."""
    from matplotlib import pyplot

    from batpy.reconciliation.flows.sankey import MOST_PANELS

    scopes = list(dict.fromkeys((link.material, link.period) for link in result.layout.links))
    chosen = {}
    if len(scopes) > MOST_PANELS:
        chosen["period"] = scopes[-1][1]
        if sum(period == scopes[-1][1] for _, period in scopes) > MOST_PANELS:
            chosen["material"] = scopes[-1][0]
        print(f"The diagram shows only {', '.join(filter(None, chosen.values()))}.")
    figure = result.plot(**chosen)
    with replacing(path) as temporary:
        figure.savefig(temporary)
    pyplot.close(figure)
