"""The one path from a request for a run to its verdict."""
