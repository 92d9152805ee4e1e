"""Real writers, relays, databases and brokers under seeded faults, and an independent checker."""
