"""Code to write instead, offered only after it ran."""
