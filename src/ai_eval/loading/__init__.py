"""Reads a project's files into suites and settings, and reports each problem at its file and line."""
