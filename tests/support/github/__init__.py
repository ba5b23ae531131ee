"""A stand-in for GitHub, repositories on it, and the jobs that run the Action against it."""
