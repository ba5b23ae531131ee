"""Turns suites into a plan. Everything is validated and built here, before any model is called."""
