"""Ties the stages together. It neither prints nor exits."""

from snnaudit.auditor.auditing import audit

__all__ = ["audit"]
