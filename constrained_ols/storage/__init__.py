"""Saving and loading fits. The format is described in docs/saving.md."""
