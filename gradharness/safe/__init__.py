"""Ops whose gradients are right at the edges: `gradharness.safe.torch`, `.jax` and `.warp`."""
