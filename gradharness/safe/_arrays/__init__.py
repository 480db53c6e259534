"""Safe ops on whole arrays of any size, over the framework's own factorisations.

They are written once, for torch and JAX. Most factorise the detached matrix, and then add the first
two terms of a Taylor series in `A - detach(A)`. That is 0, so it changes no value, and it gives the
right first and second derivatives without a derivative of any factor.
"""
