"""What holds the current version to a released one: its stores, its manual and its running replicas."""
