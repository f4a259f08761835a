import pytest

from lockstep_common.errors import InputError
from lockstep_common.reid.scopes import in_scopes, scopes_selecting, trained
from lockstep_common.reid.settings import DISTRIBUTION_NET, Settings

NAMES = [
    f"resnet_v1_50/{name}"
    for name in (
        "block3/unit_1/weights",
        "block4/unit_1/weights",
        "block4/unit_1/gamma",
        "Distributions/sig/biases",
        "logits/biases",
    )
]


def test_a_scope_is_a_pattern_for_the_start_of_a_name():
    assert in_scopes(NAMES, ["resnet_v1_50/logits", ".*block[34]/.*weights"]) == [
        *NAMES[:2],
        NAMES[4],
    ]
    assert in_scopes(NAMES, []) == NAMES


@pytest.mark.parametrize(
    ("scopes", "message"),
    [
        (["block4"], "'block4' matches no variable.*Did you mean resnet_v1_50/block4/"),
        (["resnet_v1_50/block", "resnet_v1_50/block4"], "overlap: both match .*block4"),
        (["resnet_v1_50/("], "not a regular expression"),
    ],
)
def test_bad_scopes_are_named(scopes, message):
    with pytest.raises(InputError, match=message):
        in_scopes(NAMES, scopes)


def test_variables_without_a_gradient_are_not_trained():
    settings = Settings(model_name=DISTRIBUTION_NET, trainable_scopes="")
    assert trained(NAMES, settings) == NAMES
    assert trained(NAMES, settings.updated(use_clf=False)) == NAMES[:2]
    assert trained(NAMES, settings.updated(use_clf=False, entropy_loss=True)) == NAMES[:4]
    assert trained(NAMES, settings.updated(sample_number=0)) == [*NAMES[:3], NAMES[4]]


@pytest.mark.parametrize("bits", range(1, 2 ** len(NAMES)))
def test_scopes_can_be_recovered_from_any_selection(bits):
    chosen = [name for place, name in enumerate(NAMES) if bits >> place & 1]
    assert in_scopes(NAMES, scopes_selecting(chosen, NAMES)) == chosen
