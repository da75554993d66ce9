"""Finding the members of a folder, an account or a request, and hiding each of them."""
