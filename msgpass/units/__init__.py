"""The units of continuous circuits."""
