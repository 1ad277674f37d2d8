"""Bytes in, upright pixels and metadata out."""
