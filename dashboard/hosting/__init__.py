"""Starts what `run` and `demo` add to a manager: the database, Redis, web server and worker.

`plan.py` and `host.py` do not import Django at the top, so that operators are loaded before it.
"""
