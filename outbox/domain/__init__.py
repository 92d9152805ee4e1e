"""The rules of the outbox. Nothing here imports a driver or reads a clock."""
