"""Questions answered from one published snapshot."""
