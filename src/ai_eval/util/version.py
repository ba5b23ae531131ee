"""The package's version, which the build reads from here. `importlib.metadata` would be slow to import."""

VERSION = "1.1.0"
