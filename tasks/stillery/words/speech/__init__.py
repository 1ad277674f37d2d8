"""The feature `speech`: timed transcripts of videos and sound files."""
