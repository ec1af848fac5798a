"""The plots of report.html: which figures of a result go on which axes."""
