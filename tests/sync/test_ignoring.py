"""What --sync leaves out."""

import random

import pytest

pytestmark = pytest.mark.cluster

NAMES = ["a", "b", "ab", "a.py", "b.log", ".c", "a b", "#a", "!a", "a ", "*", "[a]"]
PARTS = ["a", "b", "ab", "*", "**", "?", "*.py", "a*", "*b", "[ab]", "[!a]", "[a-c]*", ".*", "a b"]
PARTS += ["\\#a", "#a", "\\!a", "a\\ ", "\\*", "\\[a]", "*.[[:alpha:]]og"]


def sent(project, **options):
    job = project.sync("find", "-type", "f", "-printf", "%P\\n", hosts="node1", **options)
    return sorted(project.lines(job))


def random_rules(chance):
    def line():
        parts = chance.choices(PARTS, k=chance.choice([1, 1, 1, 2, 2, 3]))
        start = chance.choice(["", "", "!", "!", "/", "!/"])
        return start + "/".join(parts) + chance.choice(["", "", "", "/", "  "])

    end = chance.choice(["\n", "\r\n"])
    return chance.choice(["", "\ufeff"]) + end.join(line() for _ in range(chance.randint(1, 5)))


def random_folder(chance, folder, depth):
    files = {f"{folder}/.gitignore": random_rules(chance)} if chance.random() < 0.3 * depth else {}
    for name in chance.sample(NAMES, 4):
        if depth > 0 and chance.random() < 0.5:
            files |= random_folder(chance, f"{folder}/{name}", depth - 1)
        else:
            files[f"{folder}/{name}"] = ""
    return files


def test_the_same_files_are_sent_that_git_would_add(project, full):
    chance = random.Random(2)
    files = {}
    for case in range(1500 if full else 100):
        files |= random_folder(chance, f"case{case}", 3)
    project.write(files)
    script = "git init -q && git ls-files -z --others --exclude-standard"
    by_git = project.cluster.run(script, cwd=project.path, check=True).stdout.split("\0")[:-1]
    assert 0.2 < len(by_git) / len(files) < 0.9
    assert set(sent(project)) == set(by_git)


def test_the_rules_of_the_repository_hold_in_its_folders_but_not_in_other_repositories(project):
    project.write({".gitignore": "*.log\n/sub/data", ".git/info/exclude": "private"})
    names = ["x.py", "x.log", "data/set", "private", "vendor/.git", "vendor/kept.log"]
    project.write({f"sub/{name}": "" for name in names})
    assert sent(project, cwd="/run/project/sub") == ["vendor/kept.log", "x.py"]


def test_the_own_file_overrules_git_and_keys_are_never_sent(project):
    names = ["x.py", "notes/a", "conf/local.yaml", "conf/b.yaml", "c.ipynb", "big/a"]
    names += [".git/config", ".ssh/id_ed25519", ".hvdrun/secret", "__pycache__/x.pyc"]
    project.write(dict.fromkeys(names, ""))
    own = "\ufeff# Comment\r\n./notes\r\n  *.ipynb\t\r\n!local.yaml\r\nbig/\r\n.*ignore\r\n!.ssh"
    project.write({"conf/.gitignore": b"# caf\xe9\n*.yaml", ".hvdrunignore": own})
    assert sent(project) == ["conf/local.yaml", "x.py"]


@pytest.mark.parametrize("name", [".gitignore", ".hvdrunignore"])
def test_a_file_that_cannot_be_understood_stops_the_launch(project, name):
    project.write({name: "secrets\n".encode("utf-16")})
    job = project.sync("true", status=2)
    assert job.headline() == f"/run/project/{name}:1: this is not UTF-8 text"
