"""The op of a record that is at fault."""
