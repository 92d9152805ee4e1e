"""One module for each contender, run as a process of its own by `python -m benchmarks.contenders`.

A module defines, each taking a job and a place:

- `load`: installs its tables and the backlog.
- `relay`: tells its settings, then delivers until it is terminated.
- `writer`: connects, and returns a function that commits a list of messages in one transaction.
"""
