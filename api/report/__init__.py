"""The report: one HTML page that holds everything it shows, for reading, printing and signing."""

from rowleak.api.report.page import render_for_notebook, render_report

__all__ = ["render_for_notebook", "render_report"]
