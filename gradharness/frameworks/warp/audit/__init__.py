"""The calls of Warp's builtins, for an audit."""
