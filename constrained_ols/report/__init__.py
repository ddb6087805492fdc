"""Table content, built once; its renderers; and plots."""
