"""Find how far cameras' clocks are apart, from links between what they recorded."""
