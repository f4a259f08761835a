import codecs

import pytest

from converters.flags.launch_script import rewrite_script
from tests.support.commands import run_command

OLD = "python train_step1.py --max_steps 5"
NEW = "python -m tf2.motivation.train --max_steps=5"
REID = "python eval_market_multi.py"


@pytest.fixture
def rewrite(tmp_path):
    def run(text):
        (tmp_path / "old.sh").write_bytes(text if isinstance(text, bytes) else text.encode())
        return rewrite_script(tmp_path / "old.sh")

    return run


@pytest.mark.parametrize(
    "template",
    [
        "@",
        "  @  # python train.py -a it's\n",
        "CUDA_VISIBLE_DEVICES=0,1 A='b c' nohup @ > 'my log' 2>&1 &\n",
        "cd x && @ || exit 1; @|tee -a log\n",
        "a | b | c\n@ &>>log\necho done\n",
        "time srun --gres=gpu:1 @ </dev/null\n",
        "if @; then @; else ! @; fi\n",
        "for i in {1..3}; do\n\t@\ndone\nfor ((i=0; i<<2; i++)); do @; done\n",
        "case $1 in\n a|b) @ ;;\n (c) (@) ;;\n *) x=$(case $2 in d) @;; esac)\nesac\n",
        "f() { @; }\nfunction g {\n @\n}\n",
        'x=$(@ | tail -1) y="`@`"; diff <(@) z\n',
        "cat <<-'E' | x; @\n\tit's\n\tE\n@ <<<word\n",
        "echo ${#a} $# a#b ${x//\\'/} $'\\'' \"${y:-it's}\"; [[ $a =~ (b|c) ]] && @\n",
        "a=(one # it's\n two)\n@\n",
        "echo é字; @ # ü\n",
    ],
)
def test_only_the_command_changes(template, rewrite):
    done = rewrite(template.replace("@", OLD))
    assert done.text == template.replace("@", NEW)
    assert done.notes == []


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (f"# {OLD}\necho {OLD}\nprintf '{OLD}'\ncp train_step1.py x\n", "No command"),
        (f"python prepare.py --flag True\npython -c 'print(1)'\n{NEW}\n", "No command"),
        (f"bash -c '{OLD}'\n", "Line 1: left as it is"),
        (f"\nsbatch <<E\n{OLD}\nE\n", "Line 3: left as it is"),
        (OLD.replace(" ", "\xa0") + "\n", "Line 1: left as it is"),
        (f"log {OLD}\n", "may not run it"),
        ("python train.py --mine 1\n", "--definitions"),
        ("python copy.py --test_dir a --n_epochs 1\n", "pass --program"),
        ("for s in a.py train_step1.py; do python $s; done\n", "only when it runs"),
    ],
)
def test_other_lines_stay(text, note, rewrite):
    done = rewrite(text)
    assert (done.text, done.failures) == (text, [])
    assert note in done.notes[0]


def test_continuations_keep_their_layout(rewrite, bash):
    old = "python -u train.py \\\n\t-a A \\\n\t   B `# two` \\\n\t>log -g\\\n 1 \\\n\t2>&1\n"
    new = rewrite(old).text
    assert new == (
        "python -u -m tf2.dnagan.train \\\n\t--attributes=A,B \\\n"
        "\t--gpu=1 `# two` >log \\\n\t2>&1\n"
    )
    assert bash(new) == [["-u", "-m", "tf2.dnagan.train", "--attributes=A,B", "--gpu=1"]]


@pytest.mark.parametrize(
    ("mark", "encoding", "ending"),
    [
        (b"", "utf-8", "\r\n"),
        (b"", "utf-8", "\r"),
        (b"", "latin-1", "\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
    ],
)
def test_encoding_and_line_ends_stay(mark, encoding, ending, rewrite):
    def stored(text):
        return mark + text.replace("\n", ending).encode(encoding)

    old = f"{OLD}\n# é\n\npython train.py \\\n  --train_dir é\necho\n"
    new = f"{NEW}\n# é\n\npython -m tf2.ocr.train \\\n  --train_dir='é'\necho\n"
    assert rewrite(stored(old)).content == stored(new)


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        (f'{REID} --set "$X/a b" --batch_size $N', ["--set=x y/a b", "--batch_size=4"]),
        (f"{REID} --set '$X' --sub_dir \"\\$X$N\"_a", ["--set=$X", "--sub_dir=$X4_a"]),
        (f'{REID} --set $N"a" --batch_size $((N * 2))', ["--set=4a", "--batch_size=8"]),
        (f'{REID} --set "$(echo "a  b")" --sub_dir ${{U:-z}}', ["--set=a  b", "--sub_dir=z"]),
        (f"{REID} --set ~/a --sub_dir=~/b", ["--set=/home/me/a", "--sub_dir=~/b"]),
        (f"{REID} --set 1*.jpg --sub_dir=*.jpg", ["--set", "1.jpg", "--sub_dir=*.jpg"]),
        (f"{REID} --standard $F --hd_data", ["--standard=False", "--hd_data=true"]),
        (f'{REID} --set a --hd_data "$@" --task 0', ["--set=a", "--hd_data=true", "--set=b"]),
        (f"{REID} $GIVEN --set a", ["--seed=1", "--set=a"]),
        ("python train.py --recurrent_conv $F", ["--recurrent_conv=true"]),
        ('python train.py --recurrent_conv "$U"', ["--recurrent_conv=false"]),
        ("python train.py -a $X z -g $N", ["--attributes=x,y,z", "--gpu=4"]),
        ('python train.py -a "$X" z', ["--attributes=x y,z"]),
        ('A=("p q" r); python train.py -a "${A[@]}"', ["--attributes=p q,r"]),
        ("python test.py --targets [12].jpg", ["--targets=[12].jpg"]),
        ("python test.py --targets ./[12].jpg {a,b}", ["--targets=./1.jpg,./2.jpg,a,b"]),
        ("L='[4, 3, 2, 1]'; python train.py --lr $L", ["--lr=4,3,2,1"]),
        ("L='[4, 3, 2, 1]'; python train.py --lr \"$L\"", ["--lr=4,3,2,1"]),
        ("python train.py --lr [$N, 3, 2, 1]", ["--lr=4,3,2,1"]),
        ('python train.py --lr "[$N, 3, 2, 1]"', ["--lr=4,3,2,1"]),
        (f'O="--standard False --task 0"; {REID} $O', ["--standard=false"]),
        (f'O="--hd_data 0"; O="$O --set $N"; {REID} $O', ["--hd_data=false", "--set=4"]),
        (f'O=(--set "$X"); O+=(--hd_data 0); {REID} "${{O[@]}}"', ["--set=x y", "--hd_data=false"]),
        (f'O="--hd_data 0"; for i in 1; do {REID} $O; done', ["--hd_data=false"]),
        (f'export RUN="{OLD}"; $RUN --batch_size 2', ["--max_steps=5", "--batch_size=2"]),
        ('S=old/train_step1.py P=python2; env $P "$S" --max 5', ["--max_steps=5"]),
        ('${PYTHON:-python} "$X/train_step1.py" --max 5', ["--max_steps=5"]),
    ],
)
def test_bash_gives_the_new_command_the_old_values(old, expected, rewrite, bash, tmp_path):
    for name in ("1.jpg", "2.jpg"):
        (tmp_path / name).touch()
    variables = {"X": "x y", "N": "4", "F": "False", "GIVEN": "--seed=1"}
    (call,) = bash(rewrite(old).text, "--set=b", cwd=tmp_path, **variables)
    assert call[0] == "-m"
    assert call[2:] == expected


@pytest.mark.parametrize(
    "setting",
    [
        'O="--set a"; if x; then O="--set b"; fi; @',
        'O="--set a"; x && O="--set b"; @',
        'O="--set a"; for i in 1 2; do @; O="--set b"; done',
        'f() { O="--set b"; }; O="--set a"; f; @',
        'S=a; O="--set $S"; S=b; @',
        'O="--set $(date)"; @',
        'if x; then O="--set a"; else @; fi',
    ],
)
def test_a_variable_of_uncertain_content_is_passed_on_with_a_note(setting, rewrite):
    done = rewrite(setting.replace("@", f"{REID} --hd_data $O"))
    assert done.text == setting.replace("@", "python -m tf2.reid.evaluate --hd_data=true $O")
    assert any("`$O` is passed on unread" in note for note in done.notes)


def test_prefix_and_redirection_still_work(rewrite, bash, tmp_path):
    bash(rewrite("CUDA_VISIBLE_DEVICES=3 python train.py > log -a A").text, cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "gpus=3\n"


def test_nothing_is_run(rewrite, tmp_path):
    touch = f"touch {tmp_path / 'ran'}"
    assert rewrite(f"{touch}\nO=$({touch})\n{REID} --set `{touch}` $O\n").commands
    assert not (tmp_path / "ran").exists()


def test_a_second_pass_settles_an_ambiguous_line(tmp_path):
    old, first, second = (tmp_path / f"{name}.sh" for name in ("old", "first", "second"))
    old.write_text(f"{OLD}\npython train.py --batch_size 8\n")
    old.chmod(0o755)
    outcome = run_command("lockstep", "flags", f"--script={old}", f"--output={first}")
    outcome.refused(f"{old}, line 2", "--program")
    assert first.read_text() == f"{NEW}\npython train.py --batch_size 8\n"
    again = ("lockstep", "flags", f"--script={first}", f"--output={second}", "--program=ocr")
    assert run_command(*again).check().out == ""
    assert second.read_text() == f"{NEW}\npython -m tf2.ocr.train --batch_size=8\n"
    assert second.stat().st_mode & 0o777 == 0o755
    run_command(*again).refused(second, "--force")


def test_a_misspelt_flag_is_an_error_once_the_program_is_named(tmp_path):
    path = tmp_path / "run.sh"
    path.write_text("python train.py --n_epocs 2\n")
    outcome = run_command("lockstep", "flags", f"--script={path}", "--program=ocr")
    outcome.refused("line 1", "Did you mean --n_epochs?")


def test_the_script_is_printed_and_its_file_stays(tmp_path):
    path = tmp_path / "run.sh"
    path.write_text(f"\t{OLD}\n")
    assert run_command("lockstep", "flags", f"--script={path}").check().out == f"\t{NEW}\n"
    result = run_command("lockstep", "flags", f"--script={path}", "--json", "--to=tf1").json()
    assert result["commands"][0]["module"] == "legacy_tf1.motivation.train_step1"
    assert path.read_text() == f"\t{OLD}\n"


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (None, "Cannot read"),
        (b"\x7fELF\0\0", "not text"),
        (b"#!/usr/bin/env python\n", "--definitions"),
        (b"echo\necho 'a\n", "line 2: the closing '"),
        (b"x=`(a`\n", "line 1: the closing )"),
        (b"x=$(python train.py\n", "line 1: the closing )"),
        (b"python train_step1.py \\ \n --max_steps 5\n", "space after the backslash"),
        (b"\npython train_step1.py --max_steps many\n", "line 2: --max_steps takes"),
    ],
)
def test_bad_scripts(content, phrase, tmp_path):
    path = tmp_path / "run.sh"
    if content:
        path.write_bytes(content)
    run_command("lockstep", "flags", f"--script={path}").refused(path, phrase)
