"""Frames, arrays and formulas -> named rows of numbers."""
