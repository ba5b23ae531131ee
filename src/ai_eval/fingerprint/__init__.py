"""Digests of code and values, which show whether an evaluator or a request has changed since a run."""
