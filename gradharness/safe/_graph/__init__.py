"""A formula is traced once into a graph, and the graph is differentiated here.

No framework differentiates a formula, so a branch that `where` drops cannot leak a NaN, and all
three frameworks get the same derivatives of every order.
"""
