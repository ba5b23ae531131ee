"""Turns a run's trials into a verdict, and says which trials are still needed to be sure of it.

The gate does no I/O, uses no randomness, and changes nothing that it is given. Start reading at `verdict.py`.
"""
