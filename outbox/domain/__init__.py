"""The rules of the outbox. Nothing here imports a driver, and a rule is given the time."""
