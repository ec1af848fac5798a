"""Every output format, each made from the one `Result`. Nothing here computes a statistic."""

from snnaudit.report.folder import clear_reports, write_reports

__all__ = ["clear_reports", "write_reports"]
