"""What a student does in a notebook, cell by cell, and what must never come of it."""

import nbformat
import pytest
from helpers import fake_prepared, own_folder
from notebook_code import run_cells

from memeutils import Meme, UserError
from memeutils.data import audit_dataset
from memeutils.job import notebooks

PARAMETERS = nbformat.read(notebooks()["03"], 4).cells[1].source
START = "from memeutils import start\nsession = start(globals())"


@pytest.fixture
def run():
    """Run cells as a kernel does, and give back the notebook's variables."""
    variables = {"In": [""]}

    def cells(*sources):
        for source in sources:
            variables["In"].append(source)
            exec(source, variables)
        return variables

    return cells


def test_a_typed_setting_counts_until_its_line_is_deleted_and_papermill_wins(run):
    assert run(PARAMETERS + "\nmu = 0.5\nepochs = 1 + 2", START)["session"].overrides == {"mu": 0.5, "epochs": 3}
    assert run("mu = 'a variable of mine'\nlen(mu)", START)["session"].settings.mu == 0.5
    assert run("mu = 0.3\nseeds = '1'", START)["session"].settings.mu == 0.3  # a new cell of settings alone
    assert run(PARAMETERS, START)["session"].overrides == {}
    assert run(PARAMETERS + "\nmu = 0.5", "# Parameters\nmu = 0.2\n", START)["session"].settings.mu == 0.2


def test_a_setting_that_comes_too_late_is_named(run, tmp_path, capsys):
    session = run(PARAMETERS + f"\nout_dir = {str(tmp_path)!r}", START, "epochs = 2")["session"]
    session.run(["constant"], session.data)
    assert "your change to epochs has no effect until" in capsys.readouterr().err


def test_a_parameter_that_the_cell_does_not_list_goes_through_overrides(run):
    session = run(PARAMETERS + "\noverrides = {'ray': 'auto', 'seeds': '1,2', 'mu': 0.5}", START)["session"]
    assert (session.ray, session.seed_numbers, session.overrides) == ("auto", [1, 2], {"mu": 0.5})


def test_a_misspelt_setting_is_refused_in_one_sentence(run):
    with pytest.raises(UserError, match="Did you mean 'epochs'") as caught:
        run(PARAMETERS + "\nepoch = 2", START)
    assert caught.value._render_traceback_() == [str(caught.value)]


def test_a_students_own_parameters_cell_changes_nothing(run, monkeypatch):
    mine = "# Parameters\nmy_rate = 0.1"
    assert run(PARAMETERS, START, mine, START)["session"].overrides == {}
    monkeypatch.setenv("JPY_SESSION_NAME", "03.ipynb")
    assert run(PARAMETERS, mine, START)["session"].overrides == {}


def test_reveal_is_withdrawn_at_once_and_by_going_back_to_the_demo_set(run, tmp_path):
    assert run(PARAMETERS, START)["session"].may_show
    real = PARAMETERS.replace('data_dir = ""', f"data_dir = {str(own_folder(tmp_path / 'data'))!r}")
    assert run(real.replace("reveal = False", "reveal = True"), START)["session"].may_show
    assert not run(real)["session"].may_show
    assert not run(PARAMETERS, START)["session"].may_show  # `data` may still hold the real memes


def test_the_demo_set_shows_again_after_a_mistyped_folder(run, tmp_path):
    mistyped = PARAMETERS.replace('data_dir = ""', f"data_dir = {str(tmp_path / 'none')!r}")
    with pytest.raises(UserError):
        run(mistyped, START, "session.data")
    assert run(PARAMETERS, START)["session"].may_show


def test_a_notebook_names_the_systems_that_it_leaves_out(run, capsys):
    session = run(PARAMETERS.replace('systems = ""', 'systems = "tfidf,bert"'), START)["session"]
    assert session.chosen([], ["bert", "dismultihate"]) == ["bert"]
    assert "does not train tfidf" in capsys.readouterr().err


@pytest.mark.slow
def test_notebook_10_trains_the_model_that_was_added_last(tmp_path, tiny):
    parameters = {"out_dir": str(tmp_path), "systems": "constant", "encoder": tiny, "epochs": 1}
    another = ("new_layer_rate=1e-3)", 'new_layer_rate=1e-3)\nadd_system("another", Product)')
    assert run_cells("10", parameters, stop="curves", edit=another)["mine"].experiment.system == "another"


@pytest.mark.parametrize("line", ["# reveal = True", ""])
def test_commenting_out_reveal_or_deleting_it_hides_the_memes(line, run, tmp_path):
    real = PARAMETERS.replace('data_dir = ""', f"data_dir = {str(own_folder(tmp_path / 'data'))!r}")
    shown = run(real.replace("reveal = False", "reveal = True"), START)["session"]
    assert shown.may_show
    assert not run(real.replace("reveal = False", line), START)["session"].may_show and not shown.may_show
    assert run("reveal = True")["session"].may_show


def test_printing_shows_no_caption(tmp_path):
    audit = audit_dataset("", own_folder(tmp_path / "data"))
    shown = [repr(x) for x in (audit, audit.dataset, audit.dataset.splits, fake_prepared("a cat"))]
    assert not [text for text in shown if "cat " in text or "dog" in text]
    assert repr(Meme("7", tmp_path, "rude words", ("yes",))) == "<Meme 7: yes>" and len(shown[1]) < 100
