"""The safe ops under the paths and signatures of each framework: `dropin.torch`, `dropin.jax`."""
