"""What a store must not hold: rules, and the files and log rows that they reach."""
