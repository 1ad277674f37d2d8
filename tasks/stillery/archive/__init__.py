"""What an archive's listing, names and companion files say about its pictures."""
