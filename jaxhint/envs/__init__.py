"""Emulators behind one interface, and the tasks played on them."""
