"""Clips, sentences and demonstrations."""
