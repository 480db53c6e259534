"""Imported only while torch.compile traces, since loading Dynamo takes a second.

Dynamo refuses an autograd function that has a `jvp`. This hands the call to the stage after it,
which traces the function and its backward pass into the same graphs as the caller's code.
"""

import torch

from gradharness.safe._wiring.torch_dense import call_dense

torch.compiler.allow_in_graph(call_dense)
