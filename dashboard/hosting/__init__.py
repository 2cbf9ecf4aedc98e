"""What `run` and `demo` add to a manager: the data folder, database, web server and worker.

`plan.py` and `host.py` import no Django at the top, so that operators are loaded before it.
"""
