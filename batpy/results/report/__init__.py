"""Reports: the summary, the diagnostics and the plots of a posterior, as one PDF or one HTML page."""

from batpy.results.report.section import Section

__all__ = ["Section"]
