"""Small helpers that know nothing of archives."""
