"""One table of what every library call, API route, command and page costs, at a usual size and ten times it.

    python -m benchmarks.wide [--only TEXT] [--sizes 1 10]

The method:

- DynamoDB and S3 are the tests' stores in memory, and the other services are moto's. So the calls and the
  request units are counts, and the time is processor time outside those two stores, with no network in it.
- Every row starts from the same deployment (`scene.py`), in a process that is warm.
- No deadline cuts a call short. A row follows its cursors to the end only if it is a command or a page that
  does so itself.
- What a call only starts, such as a sweep or the eraser, is not counted. Nor is the page after a redirect.
- `chatpurge.aio` and the checkpointer's `async` methods run the same code in a thread, and have no rows.

`tests/test_wide_benchmark.py` fails if a call, route, command or page has no row.
"""
