"""The five stages. Each takes a run, keeps its state in the store and can be run again."""
