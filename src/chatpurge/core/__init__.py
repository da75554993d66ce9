"""Records, keys, pure rules, errors, time and paging. Nothing here does any I/O."""
