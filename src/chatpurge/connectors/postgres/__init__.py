"""The `postgres` connection. `connector.py` is the way in. Only `session.py` imports the driver."""
