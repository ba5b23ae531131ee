"""Result records, whose digests show whether a run was altered after it was made."""
