"""Calls into the bundle as Lambda does, with only the standard library beside it.

Run as `python -I -S run_bundled.py CODE LAYER`. It reads `[module, event]` from stdin, and writes the
handler's answer as the last line of stdout. Without an event, it imports everything in that package.
"""

import json
import pkgutil
import sys
from importlib import import_module
from types import SimpleNamespace

sys.path[:0] = sys.argv[1:]
name, event = json.load(sys.stdin)
module = import_module(name)
if event is None:
    answer = [import_module(one.name).__name__ for one in pkgutil.walk_packages(module.__path__, f"{name}.")]
else:
    answer = module.handler(event, SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000))
print(json.dumps(answer))
