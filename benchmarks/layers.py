"""The layers and losses of torch.nn and flax, which are taken to be correct."""

from collections.abc import Callable
from typing import Any

from benchmarks.pairs import Twin

Layers = dict[str, Callable[[str], Twin]]  # each from a dtype


def of_torch() -> Layers:
    import torch
    from torch import nn

    def randn(*shape: int) -> Any:
        return lambda: torch.randn(shape)

    def rand(*shape: int) -> Any:
        return lambda: torch.rand(shape) * 0.9 + 0.05

    def integers(count: int, *shape: int) -> Any:
        return lambda: torch.randint(count, shape)

    def signs() -> Any:
        return torch.randint(2, (48,)) * 2 - 1

    def logs() -> Any:
        return torch.randn(48, 40).log_softmax(-1)

    rows, tokens, images = randn(48, 40), randn(3, 20, 32), randn(3, 8, 12, 10)
    activations = (
        *("ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU"),
        *("LogSigmoid", "Mish", "PReLU", "ReLU", "ReLU6", "RReLU", "SELU", "SiLU", "Sigmoid"),
        *("Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink", "Dropout", "AlphaDropout"),
    )
    table: dict[str, tuple[Any, ...]] = dict.fromkeys(activations, ((), rows)) | {
        "Softmax": ((-1,), rows),
        "LogSoftmax": ((-1,), rows),
        "Linear": ((40, 24), rows),
        "Bilinear": ((40, 12, 6), rows, randn(48, 12)),
        "Conv1d": ((20, 8, 3), tokens),
        "Conv2d": ((8, 6, 3), images),
        "ConvTranspose2d": ((8, 6, 3, 2), images),
        "MaxPool2d": ((2,), images),
        "AvgPool2d": ((3, 2, 1), images),
        "AdaptiveAvgPool2d": ((5,), images),
        "LPPool2d": ((2, 2), images),
        "Upsample": ((None, 2, "bilinear"), images),
        "ReflectionPad2d": ((1,), images),
        "Unfold": ((3,), images),
        "BatchNorm2d": ((8,), images),
        "InstanceNorm2d": ((8, 1e-5, 0.1, True), images),
        "GroupNorm": ((2, 8), images),
        "LocalResponseNorm": ((3,), images),
        "LayerNorm": ((32,), tokens),
        "RMSNorm": ((32, 1e-6), tokens),
        "Embedding": ((50, 16, 0), integers(50, 4, 30)),
        "EmbeddingBag": ((50, 16), integers(50, 4, 30)),
        "RNN": ((32, 16), tokens),
        "GRU": ((32, 16), tokens),
        "LSTM": ((32, 16), tokens),
        "MultiheadAttention": ((32, 4), tokens, tokens, tokens),
        "TransformerEncoderLayer": ((32, 4, 64), tokens),
        "TransformerDecoderLayer": ((32, 4, 64), tokens, tokens),
        "CosineSimilarity": ((), rows, rows),
        "PairwiseDistance": ((), rows, rows),
        **dict.fromkeys(("L1Loss", "MSELoss", "HuberLoss", "SmoothL1Loss"), ((), rows, rows)),
        "CrossEntropyLoss": ((), rows, integers(40, 48)),
        "NLLLoss": ((), logs, integers(40, 48)),
        "MultiMarginLoss": ((), rows, integers(40, 48)),
        "BCELoss": ((), lambda: rand(48, 40)().requires_grad_(), rand(48, 40)),
        "BCEWithLogitsLoss": ((), rows, rand(48, 40)),
        "KLDivLoss": ((None, None, "batchmean", True), logs, logs),
        "PoissonNLLLoss": ((), rows, rand(48, 40)),
        "GaussianNLLLoss": ((), rows, rows, rand(48, 40)),
        "TripletMarginLoss": ((), rows, rows, rows),
        "CosineEmbeddingLoss": ((), rows, rows, signs),
    }

    def make(name: str, dtype: str) -> Twin:
        torch.manual_seed(0)
        settings, *makers = table[name]
        kind = getattr(torch, dtype)
        like = [
            x.detach().to(kind).requires_grad_(x.requires_grad) if x.is_floating_point() else x
            for x in (own() for own in makers)
        ]
        return Twin(getattr(nn, name)(*settings).to(kind), tuple(like), {"dtype": dtype})

    return {name: lambda dtype, name=name: make(name, dtype) for name in table}


def of_flax() -> Layers:
    import jax
    import numpy as np
    import optax
    from flax import nnx

    rows, tokens, images, labels = (48, 40), (3, 20, 32), (3, 12, 10, 8), (48,)
    normal = nnx.initializers.lecun_normal()  # an orthogonal one has no half precision
    modules: dict[str, tuple[Any, ...]] = {
        "Linear": (nnx.Linear, (40, 24), {}, rows),
        "Conv": (nnx.Conv, (8, 6, (3, 3)), {}, images),
        "ConvTranspose": (nnx.ConvTranspose, (8, 6, (3, 3)), {}, images),
        "LayerNorm": (nnx.LayerNorm, (32,), {}, tokens),
        "RMSNorm": (nnx.RMSNorm, (32,), {}, tokens),
        "BatchNorm": (nnx.BatchNorm, (8,), {}, images),
        "GroupNorm": (nnx.GroupNorm, (8, 2), {}, images),
        "Embed": (nnx.Embed, (40, 16), {}, labels),
        "MultiHeadAttention": (nnx.MultiHeadAttention, (4, 32), {"decode": False}, tokens),
        "GRUCell": (nnx.GRUCell, (40, 40), {"recurrent_kernel_init": normal}, rows, rows),
    }
    functions: dict[str, tuple[Any, ...]] = {
        **{name: (getattr(nnx, name), rows) for name in ("gelu", "softplus", "log_softmax", "elu")},
        "max_pool": (lambda x: nnx.max_pool(x, (2, 2), (2, 2)), images),
        "cross_entropy": (optax.softmax_cross_entropy_with_integer_labels, rows, labels),
        "huber_loss": (optax.huber_loss, rows, rows),
    }

    def make(name: str, dtype: str) -> Twin:
        random, kind = np.random.default_rng(0), jax.numpy.dtype(dtype)
        with jax.enable_x64(dtype == "float64"):
            if name in functions:
                function, *shapes = functions[name]
            else:
                module, settings, keywords, *shapes = modules[name]
                function = module(*settings, **keywords, param_dtype=kind, rngs=nnx.Rngs(0))
            like = [
                jax.numpy.asarray(random.integers(40, size=shape), "int32")
                if shape == labels
                else jax.numpy.asarray(random.normal(size=shape), kind)
                for shape in shapes
            ]
        return Twin(function, tuple(like), {"dtype": dtype})

    return {name: lambda dtype, name=name: make(name, dtype) for name in (*modules, *functions)}
