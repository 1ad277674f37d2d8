"""Words in an archive: read in pictures, heard in sound, written by a model, or kept in files."""
