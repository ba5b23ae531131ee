"""Sends runs to other services."""
