"""From files to suites and settings, with every problem placed at its file and line."""
