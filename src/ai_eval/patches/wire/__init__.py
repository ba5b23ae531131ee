"""Sees a trial's model calls where they leave the process, whatever client makes them.

Each HTTP library has a seam, which turns its requests and responses into calls of `exchange.Exchange`. A seam
is given its library's module, and imports none.
"""
