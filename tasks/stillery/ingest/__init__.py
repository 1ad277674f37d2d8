"""What an archive's listing, files, sidecars and logs say about its pictures."""
