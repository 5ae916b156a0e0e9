"""What holds the current version to a released one: its stores, its names and its running replicas."""
