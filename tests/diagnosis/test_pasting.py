"""A mend is pasted as it is printed. The script then runs on, with the same losses as before."""

import math
import re
import runpy

import pytest

TRAINING = """
    inputs = torch.randn(64, 2) * 5
    x = (inputs[:, 0] > 0).float()  # the target
    net, losses = nn.Linear(2, 1), []
    opt = torch.optim.SGD(net.parameters(), 0.5)
    for _ in range(80):
        {first}
        {second}
        loss = -(x * F.logsigmoid(net(inputs)[:, 0]) + (1 - x) * {term}).mean()
        losses.append(loss.item())
        opt.zero_grad()
        loss.backward()
        opt.step()
"""


def pasted(source, mend):
    """As a reader would: the import on top, and each expression in place of the quoted one."""
    head, *edits = re.split(r"\n# \S+:(\d+): in place of ", mend)
    lines = source.splitlines(keepends=True)
    for line, text in zip(edits[::2], edits[1::2], strict=True):
        old, _, new = text.replace("\n# ", "\n").rpartition("\n")
        rest = "".join(lines[int(line) - 1 :])
        assert old in rest
        lines[int(line) - 1 :] = rest.replace(old, new, 1).splitlines(keepends=True)
    return f"{head}\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("first", "second", "term", "new"),
    [
        ("z = net(inputs)[:, 0]", "p = z.sigmoid()", "torch.log(1 - p)", "safe.log_sigmoid(-z)"),
        ("", "p = torch.sigmoid(net(inputs)[:, 0])", "torch.log(1-p)", "(-net(inputs)[:, 0])"),
        (
            "safe = net(inputs)[:, 0]",
            "p = safe.sigmoid()",
            "(1 - p).log()",
            "safe_ops.log_sigmoid(-safe)",
        ),
        (
            "z = net(inputs)[:, 0]",
            "p = z.sigmoid()",
            "torch.log(\n  1 - p\n)",
            "safe.log_sigmoid(-z)",
        ),
    ],
)
def test_the_script_runs_on_with_the_same_losses(torch_script, first, second, term, new):
    source = TRAINING.format(first=first, second=second, term=term.replace("\n", "\n    "))
    found, path = torch_script.diagnosis(source), torch_script.path
    assert found.mend.endswith(new)
    before = runpy.run_path(str(path))["losses"][: found.step]
    path.write_text(pasted(path.read_text(), found.mend))
    after = runpy.run_path(str(path))["losses"]
    assert all(map(math.isfinite, after))
    # Near the failure, the original has lost digits of 1 - p.
    assert after[: found.step] == pytest.approx(before, rel=1e-2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("", "p = torch.sigmoid(F.dropout(net(inputs)[:, 0], 0.01))"),
        ("z = net(inputs)[:, 0]", "p = z.sigmoid(); z = None"),
        ("z = net(inputs)[:, 0]", "p = z.sigmoid(); z.detach().zero_()"),
        ("", "p = nn.Sequential(net, nn.Flatten(0), nn.Sigmoid())(inputs)"),
    ],
    ids=["random", "assigned again", "overwritten", "within a module"],
)
def test_what_cannot_be_quoted_is_described_and_no_code_is_shown(torch_script, first, second):
    found = torch_script.diagnosis(
        TRAINING.format(first=first, second=second, term="(1 - p).log()")
    )
    assert found.edits == []
    assert "the safe log_sigmoid of minus the input of sigmoid at" in found.mend
    assert "import" not in found.mend


def test_a_distribution_is_not_taken_for_the_op_within_it(torch_script):
    source = """
        mean = torch.zeros(2, requires_grad=True)
        law = torch.distributions.Normal(mean, mean.square(), validate_args=False)
        torch.distributions.transforms.PowerTransform(torch.tensor(0.5))(law.scale).sum().backward()
    """
    found = torch_script.diagnosis(source)
    assert (found.culprit.op, found.edits) == ("pow", [])
