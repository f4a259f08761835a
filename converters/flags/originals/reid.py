"""The old command lines of `reid`: TF 1.3's `tf.app.flags`, with defaults that differ by script."""

import functools

from converters.flags.dialects import Dialect, tf13_boolean, typed
from converters.flags.old_script import OldScript
from converters.flags.readers import INTEGER, NUMBER, TEXT, CommaList
from converters.flags.shell import words
from converters.flags.translation import Translation
from lockstep_common.reid.naming import PRETRAINED_CHECKPOINT
from lockstep_common.reid.settings import BASELINE, DISTRIBUTION_NET, RESNET, STAGES, Settings

_BOOLEANS = """resume_train use_clf imagenet_pretrain standard entropy_loss rand_erase hd_data
    sync_replicas ignore_missing_vars clone_on_cpu log_device_placement"""
_SHARED = [
    *typed(
        TEXT,
        """model_name dataset_name dataset_dir set train_dir sub_dir model_scope target optimizer
        learning_rate_decay_type checkpoint_path checkpoint_path2 preprocessing_name master source
        shuffle_order""",
    ),
    *typed(
        INTEGER,
        """max_number_of_steps batch_size train_image_height train_image_width aug_mode test_mode
        labels_offset log_every_n_steps model_snapshot_steps num_clones replicas_to_aggregate task
        worker_replicas num_ps_tasks num_readers num_preprocessing_threads split_num cam_num batch_k
        summary_snapshot_steps""",
    ),
    *typed(
        NUMBER,
        """learning_rate weight_decay adam_beta1 adam_beta2 opt_epsilon learning_rate_decay_factor
        num_epochs_per_decay label_smoothing boot_weight moving_average_decay end_learning_rate""",
    ),
    *typed(CommaList(), "trainable_scopes checkpoint_exclude_scopes"),
    *(flag for name in _BOOLEANS.split() for flag in tf13_boolean(name)),
]
_SAMPLING = [*typed(NUMBER, "sampled_ce_loss_weight"), *typed(INTEGER, "sample_number")]
_WITHOUT_EFFECT = """end_learning_rate num_readers num_preprocessing_threads source split_num
    cam_num batch_k shuffle_order summary_snapshot_steps"""
_ONE_MACHINE = {"master": "", "task": 0, "worker_replicas": 1, "num_ps_tasks": 0}


def _training(stage: str, translation: Translation) -> None:
    defaults = {"model_name": stage, **STAGES[stage]}
    # The scripts without draws lacked these flags, which matter only to DistributionNet.
    if translation.flags.get("model_name", stage) in (RESNET, BASELINE):
        for flag in _SAMPLING:
            del defaults[flag.name]
    translation.supply(defaults, "the old script's own defaults")
    _warm_start(translation)
    _deployment(translation)


def _warm_start(translation: Translation) -> None:
    imagenet_pretrain = translation.flags.get("imagenet_pretrain", True)
    overwrote = f"with imagenet_pretrain the original replaced it by {PRETRAINED_CHECKPOINT}"
    if words.is_deferred(imagenet_pretrain):
        translation.explain("checkpoint_path", f"{overwrote}, but today it wins. Check this line")
    elif imagenet_pretrain:
        translation.drop("checkpoint_path", f"{overwrote}, while today it would win")


def _deployment(translation: Translation) -> None:
    translation.without_effect(*_WITHOUT_EFFECT.split())
    for name, default in _ONE_MACHINE.items():
        reason = "it only restates the default of one machine"
        if translation.flags.get(name) != default:
            reason = (
                "its counterpart is tf.distribute's ParameterServerStrategy, which neither path "
                "offers. The command trains on one machine"
            )
        translation.drop(name, reason)
    if translation.flags.get("sync_replicas"):
        translation.explain(
            "sync_replicas",
            "replicas are always synchronous now, and it still divides the decay period by "
            "--replicas_to_aggregate",
        )
    if translation.target == "tf2":
        _clones_as_replicas(translation)


def _clones_as_replicas(translation: Translation) -> None:
    clones = translation.flags.get("num_clones", 1)
    reason = "clones are replicas of tf.distribute's MirroredStrategy, each with a whole batch"
    if words.is_deferred(clones):
        translation.explain("num_clones", f"above 1, {reason}")
    elif clones > 1:
        flags = {"num_clones": clones, "strategy": "mirrored", "replicas": clones}
        translation.translate("num_clones", flags, reason)
    translation.drop(
        "clone_on_cpu",
        "tf.distribute takes the GPUs if it sees any. With CUDA_VISIBLE_DEVICES=-1 the replicas "
        "share the CPU",
    )


def _evaluation(translation: Translation) -> None:
    _deployment(translation)
    translation.note("The original's figures, without distractors, are in the row `original`.")


def _stage(name: str, model: str) -> OldScript:
    flags = _SHARED + _SAMPLING if model == DISTRIBUTION_NET else _SHARED
    return OldScript(
        name=name,
        program="reid",
        telltale=model,
        dialect=Dialect(flags, ignores_unknown=True),
        rules=functools.partial(_training, model),
        options=[Settings],
    )


SCRIPTS = (
    _stage("train_ReID_classifier.py", DISTRIBUTION_NET),
    _stage("train_ReID_classifier_con.py", BASELINE),
    _stage("train_ReID_classifier_from_resnet50.py", RESNET),
    OldScript(
        name="eval_market_multi.py",
        program="reid",
        command="evaluate",
        dialect=Dialect(_SHARED + _SAMPLING, ignores_unknown=True),
        rules=_evaluation,
        options=[Settings],
    ),
)
