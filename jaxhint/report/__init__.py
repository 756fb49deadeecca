"""Tables, intervals, plots and videos."""

from jaxhint.report.page import write_report
from jaxhint.report.plots import draw_curves
from jaxhint.report.terminal import results_table

__all__ = ["draw_curves", "results_table", "write_report"]
