"""The manual's `sh` and `python` examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest

from tests.support import ROOT, hiss, noisy_speech, save, voiced

PAGES = sorted(ROOT.glob("docs/*.md"))
BLOCK = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHORT_RUN = [
    "data.seconds=1",
    "data.workers=0",
    "data.epoch_scenes=16",
    "data.valid_scenes=16",
    "trainer.max_epochs=1",
]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_examples(page, cienv, corpus, tmp_path, monkeypatch):
    shutil.copytree(corpus, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in ("recording.wav", "recordings/other.wav"):
        save(tmp_path / name, noisy_speech())
    for n in range(3):
        save(tmp_path / f"clean/p{n}_1.wav", voiced(1, n))
        save(tmp_path / f"noisy/p{n}_1.wav", voiced(1, n) + hiss(16000))
    names = {}
    for kind, code in BLOCK.findall(page.read_text("utf-8")):
        if file := re.match(r"# (\S+\.\w+)\n", code):
            (tmp_path / file[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file[1]).write_text(code)
        elif kind == "python":
            exec(code, names)
        else:
            for program, *arguments in map(shlex.split, code.splitlines()):
                if program == "export":
                    monkeypatch.setenv(*arguments[0].split("="))
                    continue
                assert program == "cienv"
                status, said = cienv(*arguments, *SHORT_RUN * (arguments[0] == "train"))
                assert status == 0, said


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("*.md"), *ROOT.glob("cienv_torch/**/*.md")], ids=lambda p: p.name
)
def test_links(page):
    text = page.read_text("utf-8")
    assert text.startswith("# ")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            assert re.search(
                rf"^#+ {anchor.replace('-', ' ')}$", linked.read_text("utf-8"), re.I | re.M
            ), anchor
