"""Files that are made on request: summaries, skims and shot lists."""
