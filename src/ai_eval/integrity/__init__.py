"""What a private run keeps, and the result records whose digests show whether a run was altered."""
