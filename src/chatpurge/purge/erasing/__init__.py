"""The eraser: lanes, the batch that checks holds and erases, members and provider copies."""
