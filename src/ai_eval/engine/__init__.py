"""Runs trials: one cap on concurrency, a time limit on every call, output kept with its trial."""
