"""Reports: the summary, the diagnostics and the plots of a posterior, as one PDF or one HTML page."""

from batpy.results.report.section import Section
from batpy.results.report.writing import write_report

__all__ = ["Section", "write_report"]
