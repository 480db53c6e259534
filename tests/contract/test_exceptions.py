"""Nothing judged is no pass, and only validation marks the end of a domain."""

import pytest

import gradharness

torch = pytest.importorskip("torch")

QUICK = {"dtype": "float32", "device": "cpu", "examples": 0}
X = torch.tensor([0.5, -1.5])


class WithoutBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * x


@pytest.mark.parametrize("certify", [gradharness.check, gradharness.assert_conforms])
@pytest.mark.parametrize("truth", [{"like": (X,)}, {"spec": "square", "backend": "torch"}])
def test_a_function_with_no_backward_is_no_pass(certify, truth):
    with pytest.raises(gradharness.UsageError, match=r"no gradient was judged.*backward"):
        certify(lambda x: WithoutBackward.apply(x), **truth, **QUICK)


def test_nor_is_a_loop_with_no_reverse_mode():
    jax = pytest.importorskip("jax")

    def square(x):
        return jax.lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, s[1] * x), (0, x))[1]

    with pytest.raises(gradharness.UsageError, match="no gradient was judged"):
        gradharness.assert_conforms(square, "square", **QUICK)
    gradharness.assert_conforms(square, "square", mode=["reverse", "forward"], **QUICK)


def test_values_alone_pass_where_they_alone_are_asked_for():
    gradharness.assert_conforms(WithoutBackward, "square", mode="value", **QUICK)


def test_nor_is_a_run_on_inputs_that_are_all_rejected():
    with pytest.raises(gradharness.UsageError, match="every input lies outside the domain"):
        gradharness.assert_conforms(log_that_raises(ValueError), "log", where="x < 0", **QUICK)


def log_that_raises(kind):
    def log(x):
        if (x < 0).any():
            raise kind("negative")
        return torch.log(x)

    return log


@pytest.mark.parametrize("kind", [ValueError, AssertionError, RuntimeError])
def test_validation_marks_the_domains_end_and_is_counted(kind):
    where = "x == -1 or 1 < x < 2"
    (cell,) = gradharness.assert_conforms(
        log_that_raises(kind), "log", where=where, mode="reverse", **QUICK
    ).cells
    assert cell.rejected == 1


@pytest.mark.parametrize("kind", [AttributeError, NameError, TypeError, NotImplementedError])
def test_a_bug_is_an_error_even_outside_the_domain(kind):
    with pytest.raises(AssertionError, match=f"error  at x = -1.*{kind.__name__}"):
        gradharness.assert_conforms(
            log_that_raises(kind), "log", where="x == -1 or 1 < x < 2", **QUICK
        )


@pytest.mark.parametrize("kind", [ValueError, NotImplementedError])
def test_any_exception_of_the_backward_pass_alone_is_an_error(kind):
    class Log(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.log(x)

        @staticmethod
        def backward(ctx, g):
            if (ctx.saved_tensors[0] < 0).any():
                raise kind("negative")
            return g / ctx.saved_tensors[0]

    value, reverse = gradharness.check(Log, "log", where="x == -1 or 1 < x < 2", **QUICK).cells
    assert (value.level, reverse.level, reverse.counts["error"]) == ("strict", "failing", 1)
