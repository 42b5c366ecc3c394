"""Stays until its last importer uses `LOGIT.limit`."""

CERTAIN = 200.0
