"""Runs, sent to other services."""
