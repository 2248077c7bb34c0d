"""The only code that imports asv."""
