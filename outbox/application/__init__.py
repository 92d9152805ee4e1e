"""The relay and the operator's use cases. They reach databases and brokers only through ports."""
