"""Helpers that know nothing of evals."""
