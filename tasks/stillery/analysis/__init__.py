"""Arrays in, decisions out. Nothing here reads or writes files."""
