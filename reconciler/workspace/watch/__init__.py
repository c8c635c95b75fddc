"""`apply --watch`: the loop, one round of it, and what only a watch does."""
