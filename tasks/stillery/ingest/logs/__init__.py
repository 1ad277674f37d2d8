"""Context logs: where an owner was, and what they were doing."""
