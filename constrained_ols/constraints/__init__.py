"""Text, matrices and points -> one ``System`` of rows, relations and labels."""
