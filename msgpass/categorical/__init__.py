"""The units of categorical circuits."""
