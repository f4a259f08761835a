"""The IR keeps its users, prints itself, and notices a pass that breaks it."""

import pytest

from converters.generate.ir.building import constant, library_call
from converters.generate.ir.nodes import Cond, Op
from converters.generate.ir.printer import ir_text
from converters.generate.ir.structure import Block, Function, Input, Read, Value
from converters.generate.ir.verifier import MalformedIR, verify


@pytest.fixture
def function():
    """Returns `tanh(x) * w`."""
    body = Block()
    x = Input((0, 0)).placed(body, name="x").typed("float32", ())
    bent = x.derive(Op("Tanh"), x.value)
    body.results = [x.derive(Op("Mul"), bent.value, Read("w", 0).placed(body).value).value]
    return Function("f", body)


def node_of(function, kind):
    return next(node for node in function.body.nodes() if node.type == kind)


def test_a_replacement_reaches_every_user_and_takes_the_name_along(function):
    bent, product = node_of(function, "Tanh"), node_of(function, "Mul")
    bent.hints[0] = "hidden"
    function.body.results += (bent.value,)
    new = library_call(bent, "tf.clip_by_value", bent.inputs[0], -1, constant(1.0))

    bent.value.replace_all_uses_with(new)

    assert (new.users(), bent.value.users(), new.hint) == ([product, function.body], [], "hidden")
    function.forget_dead_nodes()
    assert node_of(function, "Input").value.users() == [new.node]
    verify(function, "a replacement")


def test_it_prints_nested_blocks(function):
    (product,) = function.body.results
    branching = product.node.derive(Cond(), constant(True))
    for value in (product, constant(0.0)):
        branching.add_block().results = [value]
    function.body.results = [branching.value]
    assert ir_text(function).splitlines() == [
        "f():",
        "  %0 = Tanh(x)",
        "  %1 = Mul(%0, @w)",
        "  %2 = Cond(True)",
        "    block():",
        "      return %1",
        "    block():",
        "      return 0.0",
        "  return %2",
    ]


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda bent, product: setattr(bent, "inputs", [product.value]), "depends on itself"),
        (lambda bent, product: bent.users.clear(), "missing from the users"),
        (lambda bent, product: setattr(product, "inputs", [Value(bent, 1)]), "does not have"),
        (lambda bent, product: product.reads.append(bent.value), "no variable"),
        (lambda bent, product: product.add_block().effects.append(bent), "in another block"),
    ],
)
def test_the_verifier_names_the_stage_and_the_fault(function, damage, phrase):
    damage(node_of(function, "Tanh"), node_of(function, "Mul"))
    with pytest.raises(MalformedIR, match=f"after the pass for x, .*{phrase}"):
        verify(function, "the pass for x")
