"""Many fits, and data larger than memory, on the same core."""
