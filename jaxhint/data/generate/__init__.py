"""Makes the bundled clips and saved starts: `python -m jaxhint.data.generate --seed 0`."""
