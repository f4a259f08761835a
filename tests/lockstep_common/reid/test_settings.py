import pytest

from lockstep_common.reid.settings import BASELINE, DISTRIBUTION_NET, RESNET, Settings
from tests.support.commands import run_command


@pytest.mark.parametrize(
    ("model", "steps", "rate", "resumes", "scopes", "draws"),
    [
        (RESNET, 60200, 3.5e-4, False, 0, 0),
        (BASELINE, 20200, 5e-5, True, 3, 0),
        (DISTRIBUTION_NET, 60200, 5e-5, True, 3, 1),
    ],
)
def test_the_model_name_chooses_the_stage(model, steps, rate, resumes, scopes, draws):
    settings = Settings(model_name=model)
    assert (settings.max_number_of_steps, settings.learning_rate) == (steps, rate)
    assert (settings.resume_train, len(settings.trainable_scopes)) == (resumes, scopes)
    assert settings.draws == draws
    assert not settings.is_given("learning_rate")


def test_stage_defaults_follow_a_new_model_but_choices_stay():
    chosen = Settings.from_values({"learning_rate": 3.5e-4, "trainable_scopes": ""})
    later = chosen.updated(model_name=BASELINE)
    assert (later.learning_rate, later.trainable_scopes) == (3.5e-4, ())
    assert later.max_number_of_steps == 20200


def test_scopes_are_stripped():
    assert Settings(trainable_scopes=" a , b/,").trainable_scopes == ("a", "b/")


def test_decay_period_floors_at_each_stage():
    settings = Settings(batch_size=4, num_epochs_per_decay=1.5, replicas_to_aggregate=4)
    assert settings.decay_steps(203) == 75
    assert settings.updated(sync_replicas=True).decay_steps(203) == 18


def test_clones_map_onto_the_mirrored_strategy():
    settings = Settings(num_clones=2, batch_size=3)
    assert (settings.distribution(), settings.images_per_step) == (("mirrored", 2), 6)


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
@pytest.mark.parametrize(
    ("flag", "phrase"),
    [
        ("--model_name=resnet_v2_50", "resnet_v2 but had no network"),
        ("--model_name=resnet_v1_distribution_50", f"Did you mean {DISTRIBUTION_NET}?"),
        ("--optimizer=sgd", "--optimizer takes one of adam"),
        ("--learning_rate_decay_type=fixed", "one of exponential"),
        ("--entropy_loss", "resnet_v1_50 has none"),
        ("--aug_mode=1", "--aug_mode must be 3"),
        ("--test_mode=2", "--test_mode must be 1"),
        ("--preprocessing_name=vgg", "--preprocessing_name"),
        ("--num_ps_tasks=1", "parameter-server"),
    ],
)
def test_a_flag_without_meaning_is_refused(path, flag, phrase):
    run_command(f"{path}.reid.train", flag).refused(phrase)
