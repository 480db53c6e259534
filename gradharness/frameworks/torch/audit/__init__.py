"""The calls of torch's own ops, from its OpInfo, for an audit."""
