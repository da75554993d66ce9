"""One deployment as its functions see it: its settings, their history, and the parts wired from them."""
