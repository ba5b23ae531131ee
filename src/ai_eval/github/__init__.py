"""Connects a run to GitHub: finds its baseline there, and publishes its report there."""
