"""Translates a promptfoo config to eval modules that pass and fail on the same outputs."""
