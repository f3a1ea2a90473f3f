"""Which observations belong together: partitions, from draws of their labels."""
