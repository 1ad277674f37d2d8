"""Events, scenes, sub-events and time use."""
