"""The five programs' old commands, held against the real modules of both paths."""

import importlib
import shlex

import pytest

from converters.flags.originals import PROGRAMS, original_scripts
from lockstep_common.cli.options import Options
from lockstep_common.registry import NAMES
from tests.support.commands import run_command

ARCFACE = "--tfrecords t.tfrecords --batch_size 64 --num_classes 85742 --ckpt_save_dir out"
RATES = [0.001, 0.0005, 0.0003, 0.0001]
FINE_TUNED = ["resnet_v1_50/Distributions", "resnet_v1_50/logits", "resnet_v1_50/block4/"]

OCR_FLAGS = """--train_dir a --test_dir b --recurrent_conv 1 --weight_decay 0.1 --learning_rate 0.2
    --n_epochs 3 --num_devices 2 --batch_size 4 --log_interval 5 --checkpoint_interval 6
    --checkpoint_basedir c --checkpoint d --data_dir e --keep_prob 0.5 --lr_decay_rate 0.9
    --lr_decay_intv 7"""
REID_FLAGS = """--model_name resnet_v1_distributions_50 --max_number_of_steps 9 --learning_rate 0.1
    --resume_train False --trainable_scopes a,b --checkpoint_exclude_scopes c --dataset_name Duke
    --dataset_dir d --set s --train_dir t --sub_dir u --model_scope m --target duke --batch_size 4
    --train_image_height 64 --train_image_width 32 --weight_decay 0.2 --optimizer adam
    --adam_beta1 0.5 --adam_beta2 0.6 --opt_epsilon 0.01 --learning_rate_decay_type exponential
    --learning_rate_decay_factor 0.7 --num_epochs_per_decay 1.5 --label_smoothing 0.3
    --boot_weight 0.4 --use_clf False --imagenet_pretrain False --aug_mode 3 --test_mode 1
    --labels_offset 1 --log_every_n_steps 2 --model_snapshot_steps 3 --num_clones 2
    --replicas_to_aggregate 2 --standard True --entropy_loss True --rand_erase True --hd_data True
    --sync_replicas True --ignore_missing_vars True --checkpoint_path p --checkpoint_path2 q
    --preprocessing_name resnet_v1_50 --moving_average_decay 0.99 --master m --task 1
    --worker_replicas 2 --num_ps_tasks 1 --clone_on_cpu True --log_device_placement True
    --end_learning_rate 0.001 --num_readers 4 --num_preprocessing_threads 4 --source market
    --split_num 1 --cam_num 6 --batch_k 4 --shuffle_order T --summary_snapshot_steps 5"""
SAMPLING_FLAGS = "--sampled_ce_loss_weight 0.5 --sample_number 2"
EVERY_FLAG = {
    ("ocr", "train.py"): OCR_FLAGS,
    ("ocr", "test.py"): OCR_FLAGS,
    ("arcface", "train.py"): f"{ARCFACE} --lr [4,3,2,1] --epoch 2",
    ("arcface", "eval_veri.py"): "--datasets a.bin --dataset_name a --num_classes 3 "
    "--ckpt_restore_dir c",
    ("motivation", "train_step1.py"): "--max_steps 100 --batch_size 4",
    ("motivation", "test_step1.py"): "--max_steps 100 --batch_size 4",
    ("reid", "train_ReID_classifier.py"): f"{REID_FLAGS} {SAMPLING_FLAGS}",
    ("reid", "train_ReID_classifier_con.py"): REID_FLAGS,
    ("reid", "train_ReID_classifier_from_resnet50.py"): REID_FLAGS,
    ("reid", "eval_market_multi.py"): f"{REID_FLAGS} {SAMPLING_FLAGS}",
    ("dnagan", "train.py"): "--attributes Bangs Smiling --gpu 0,1",
    ("dnagan", "test.py"): "--mode interpolation2 --attributes Bangs Smiling --swap_list 0 1 "
    "--input a --target b --targets c d --model_dir m --num 3 --size 4 5 --gpu 1",
}


class Reached(Exception):
    """Carries the settings with which a module was about to start its work."""


@pytest.fixture
def settings_in_module(monkeypatch):
    def stop(*arguments):
        given = [argument for argument in arguments if isinstance(argument, Options)]
        raise Reached(
            {name: value for options in given for name, value in options.values().items()}
        )

    def run(printed):
        _, option, name, *arguments = shlex.split(printed)
        assert option == "-m"
        module = importlib.import_module(name)
        for work in {"train", "run_training", "evaluate", "predict"} & set(vars(module)):
            monkeypatch.setattr(module, work, stop)
        with pytest.raises(Reached) as reached:
            module.main(arguments)
        return reached.value.args[0]

    return run


def as_text(value):
    return [str(item) for item in value] if isinstance(value, list | tuple) else value


def test_every_program_has_its_old_scripts():
    assert set(PROGRAMS) == set(NAMES)
    assert {(script.program, script.name) for script in original_scripts()} == set(EVERY_FLAG)


@pytest.mark.parametrize("path", ["tf1", "tf2"])
@pytest.mark.parametrize(("program", "script"), EVERY_FLAG)
def test_each_flag_reaches_the_real_module_or_is_dropped_with_a_reason(
    program, script, path, lockstep_flags, converted, settings_in_module
):
    command = f"python {script} {EVERY_FLAG[program, script]}"
    options = (f"--to={path}", f"--program={program}")
    result = converted(command, *options)
    settings = settings_in_module(lockstep_flags(command, *options).check().out)

    assert {n: as_text(settings[n]) for n in result["flags"]} == {
        name: as_text(value) for name, value in result["flags"].items()
    }
    given = {word[2:] for word in shlex.split(command) if word.startswith("--")}
    (old,) = [found for found in original_scripts(program) if found.name == script]
    assert given == {flag.name for flag in old.dialect.flags}
    for name in given - set(result["flags"]):
        assert any(n.startswith(f"`--{name} ") and "` dropped: " in n for n in result["notes"])


@pytest.mark.parametrize("path", ["tf1", "tf2"])
@pytest.mark.parametrize(
    ("command", "tf1", "tf2", "expected"),
    [
        (
            "python train_ReID_classifier.py --entropy_loss True --max_number_of_steps 20200 "
            "--set bounding_box_train_0.1_0 --checkpoint_path2 ./result/x",
            "legacy_tf1.reid.train",
            "tf2.reid.train",
            {"entropy_loss": True, "max_number_of_steps": 20200, "sample_number": 1},
        ),
        (
            f"python3 train.py {ARCFACE} --lr [0.001, 0.0005, 0.0003, 0.0001]",
            "legacy_tf1.arcface.train",
            "tf2.arcface.train",
            {"lr": tuple(RATES), "ckpt_save_dir": "out"},
        ),
        (
            "python train.py -a Bangs Eyeglasses -g 0",
            "legacy_tf1.dnagan.train",
            "tf2.dnagan.train",
            {"attributes": ("Bangs", "Eyeglasses"), "gpu": "0"},
        ),
        (
            "python train_step1.py --max_steps 100",
            "legacy_tf1.motivation.train_step1",
            "tf2.motivation.train",
            {"max_steps": 100},
        ),
        (
            "python test.py -m matrix -a Bangs Eyeglasses --swap_list 0 -i a.jpg "
            "--targets b.jpg c.jpg d.jpg e.jpg -s 5 5",
            "tf2.dnagan.predict",
            "tf2.dnagan.predict",
            {"mode": "matrix", "size": (5, 5), "targets": ("b.jpg", "c.jpg", "d.jpg", "e.jpg")},
        ),
        (
            "python test.py --test_dir words --checkpoint ''",
            "legacy_tf1.ocr.evaluate",
            "tf2.ocr.evaluate",
            {"test_dir": "words", "checkpoint": ""},
        ),
        (
            "python eval_market_multi.py",
            "legacy_tf1.reid.evaluate",
            "tf2.reid.evaluate",
            {"train_dir": "./result"},
        ),
    ],
)
def test_published_commands(command, tf1, tf2, expected, path, lockstep_flags, settings_in_module):
    printed = lockstep_flags(command, f"--to={path}").check().out
    assert printed.split()[2] == {"tf1": tf1, "tf2": tf2}[path]
    assert expected.items() <= settings_in_module(printed).items()


@pytest.mark.parametrize(
    ("script", "model", "steps", "rate", "resumes", "trainable", "draws"),
    [
        ("_from_resnet50", "resnet_v1_50", 60200, 3.5e-4, False, [], None),
        ("_con", "resnet_v1_distributions_baseline_50", 20200, 5e-5, True, FINE_TUNED, None),
        ("", "resnet_v1_distributions_50", 60200, 5e-5, True, FINE_TUNED, 1),
    ],
)
def test_reid_scripts_supply_their_own_defaults(
    script, model, steps, rate, resumes, trainable, draws, converted
):
    flags = converted(f"python train_ReID_classifier{script}.py")["flags"]
    names = ("model_name", "max_number_of_steps", "learning_rate", "resume_train")
    assert [flags[name] for name in names] == [model, steps, rate, resumes]
    assert (flags["trainable_scopes"], flags.get("sample_number")) == (trainable, draws)


def test_another_model_keeps_the_defaults_of_the_script(converted):
    command = "python train_ReID_classifier_con.py --model_name resnet_v1_distributions_50"
    flags = converted(command)["flags"]
    assert (flags["max_number_of_steps"], flags["sample_number"]) == (20200, 0)


def test_a_checkpoint_path_that_the_original_overwrote_is_dropped(converted):
    command = "python train_ReID_classifier_from_resnet50.py --checkpoint_path mine"
    assert "checkpoint_path" not in converted(command)["flags"]
    assert converted(f"{command} --imagenet_pretrain False")["flags"]["checkpoint_path"] == "mine"


def test_clones_become_mirrored_replicas_in_tf2_alone(converted):
    command = "python train_ReID_classifier.py --num_clones 2 --clone_on_cpu --num_ps_tasks 1"
    tf2, tf1 = converted(command), converted(command, "--to=tf1")
    assert {"strategy": "mirrored", "replicas": 2, "num_clones": 2}.items() <= tf2["flags"].items()
    assert tf1["flags"]["clone_on_cpu"] and "strategy" not in tf1["flags"]
    assert any("ParameterServerStrategy" in note for note in tf2["notes"])


def test_ocr_devices_do_not_start_to_distribute(converted):
    result = converted("python train.py --num_devices 2")
    assert result["flags"] == {"num_devices": 2}
    assert "--strategy=mirrored" in result["notes"][0]


def test_ocr_training_does_not_start_from_the_test_scripts_checkpoint(converted):
    assert converted("python train.py --checkpoint c --n_epochs 1")["flags"] == {"n_epochs": 1}


@pytest.mark.parametrize(("word", "meaning"), [("False", True), ("0", True), ("''", False)])
def test_type_bool_keeps_its_old_meaning_and_says_so(word, meaning, converted):
    result = converted(f"python train.py --recurrent_conv {word}")
    assert result["flags"] == {"recurrent_conv": meaning}
    assert ("write =false" in result["notes"][0]) == meaning


@pytest.mark.parametrize(
    "rates",
    [
        "--lr '[0.001, 0.0005, 0.0003, 0.0001]'",
        "--lr [0.001,0.0005,0.0003,0.0001]",
        "--lr=[1e-3, 5e-4, 3e-4, 1e-4]",
        "--l [ 0.001 , 0.0005 , 0.0003 , 0.0001 ]",
        "--lr 0.001,0.0005,0.0003,0.0001",
    ],
)
def test_bracketed_rates(rates, converted):
    assert converted(f"python train.py {rates} {ARCFACE}")["flags"]["lr"] == RATES


def test_an_empty_gpu_still_hides_them_all(converted):
    assert converted("python train.py -a Bangs -g ''")["flags"]["gpu"] == "-1"


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("--standard", True),
        ("--standard True", True),
        ("--standard t", True),
        ("--standard False", False),
        ("--standard=False", False),
        ("--standard=yes", False),
        ("--standard data.txt", False),
        ("--standard --nostandard", False),
        ("--stand 1", True),
    ],
)
def test_booleans_of_tf_13(given, value, converted):
    assert converted(f"python train_ReID_classifier.py {given}")["flags"]["standard"] is value


@pytest.mark.parametrize("given", ["--batch-size 5", "-batch_size 5", "--unknown 3", "--gpu_num 2"])
def test_what_tf_13_ignored_is_dropped_aloud(given, converted):
    result = converted(f"python train_step1.py {given} --max 7")
    assert result["flags"] == {"max_steps": 7}
    assert result["notes"][-1].startswith(f"`{given}` dropped")


@pytest.mark.parametrize("module", ["tf2.reid.train", "legacy_tf1.reid.train", "tf2.reid.evaluate"])
def test_todays_commands_refuse_the_old_spellings(module):
    run_command(module, "--entropy_loss", "False").refused("--entropy_loss=false")
    run_command(module, "--nostandard", "true").refused("--standard=true")
    run_command(module, "--batch-size=5").refused("Did you mean --batch_size?")
