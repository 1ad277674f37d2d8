"""The review app: a web front end over the same code as the command line."""
