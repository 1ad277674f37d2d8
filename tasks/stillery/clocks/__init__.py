"""How far cameras' clocks are apart, from what they recorded together."""
