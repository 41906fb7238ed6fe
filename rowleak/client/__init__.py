"""The Python client."""

from rowleak.client.client import Client
from rowleak.client.result import AuditResult, Gate

__all__ = ["AuditResult", "Client", "Gate"]
