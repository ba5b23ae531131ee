"""Runs the code of another commit, the base: for `--against`, and to tell drift from a regression."""
