"""Digests of code and values, for planning and recording alike."""
