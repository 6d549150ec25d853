import pickle

import numpy as np
import pytest

from rsmdask import InputError
from rsmdask.imaging.equalize import equalize
from rsmdask.methods import RSM, load_method, load_methods
from rsmdask.methods.notation import parse_method, split_list

IMAGES = np.random.default_rng(0).integers(0, 90, (3, 40, 40), np.uint8)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a", {}),
        (" a ( N = 4 , on=True, off=false,) ", {"N": 4, "on": True, "off": False}),
        ("a(file=my nets/bob's (2).npy)", {"file": "my nets/bob's (2).npy"}),
        ("a(file='x,y).npy', n=[1, 2])", {"file": "x,y).npy", "n": [1, 2]}),
        (r"a(file=C:\nets\x.npy)", {"file": r"C:\nets\x.npy"}),
        ("a(x=[print(1)], y=2*3)", {"x": "[print(1)]", "y": "2*3"}),
    ],
)
def test_text_is_parsed_and_never_evaluated(text, options):
    assert parse_method(text) == ("a", options)
    assert split_list(f"{text},b") == [text.strip(), "b"]


@pytest.mark.parametrize(
    ("methods", "options", "cause"),
    [
        (["rsm(4)"], {}, "NAME=VALUE"),
        (["rsm(N=4"], {}, "must look like"),
        (["rsm(N=4,N=5)"], {}, "N is given twice"),
        (["rsm(N=4)"], {"N": 5}, "N is given twice"),
        (["rsm(shift=1)"], {}, "has no option shift. It has N, m, L, size, equalize"),
        (["pca", "lda"], {"L": 5}, "None of pca, lda takes the option L"),
        (["compcode"], {"size": 16}, "takes the option size"),
        (["rsm(equalize=maybe)"], {}, "True or False"),
        ([RSM()], {"N": 4}, "set its N on the object"),
    ],
)
def test_an_option_is_used_or_refused(methods, options, cause):
    with pytest.raises(InputError, match=cause):
        load_methods(methods, options)


def test_each_method_takes_the_options_that_it_has_and_does_not_carry():
    specs = load_methods(["rsm(N=4)", "rsm", "compcode"], {"N": 6, "shift": 0})
    assert [spec.options.get("N") for spec in specs] == [4, 6, None]
    assert specs[2].options["shift"] == 0


def test_equalising_comes_before_any_method_and_is_among_its_options():
    spec = pickle.loads(pickle.dumps(load_method("rsm", equalize=True)))
    np.testing.assert_array_equal(spec.prepare(IMAGES), RSM().prepare(equalize(IMAGES)))
    assert load_method(spec.name, **spec.options).key() == spec.key() != load_method("rsm").key()


def test_an_entry_point_gives_a_method_a_short_name(tmp_path, monkeypatch):
    (tmp_path / "acme_palms.py").write_text(
        "import rsmdask.methods\nclass Acme(rsmdask.methods.RSM): pass"
    )
    (info := tmp_path / "acme_palms-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-palms\nVersion: 1")
    (info / "entry_points.txt").write_text("[rsmdask.methods]\nacme = acme_palms:Acme")
    monkeypatch.syspath_prepend(tmp_path)
    method = load_method("acme(N=3)").method
    assert (type(method).__name__, method.N) == ("Acme", 3)
