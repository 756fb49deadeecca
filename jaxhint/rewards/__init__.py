"""The built-in reward stages."""
