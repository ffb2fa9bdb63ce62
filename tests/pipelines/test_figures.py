"""Figures and tables of any model or run show its own numbers, and users' text stays text."""

from functools import partial

import numpy as np
import pytest

import fnnet as fn
import pipelines
from pipelines import figures
from pipelines.figures import tasks
from pipelines.figures.subject import subject_of
from tests.pipelines.quietly import train

CLASSES = ("<b>", "$\\x$", "猫\n")
IMAGES = np.random.default_rng(0).integers(256, size=(90, 1, 8, 8), dtype=np.uint8)
ALL = fn.Dataset(IMAGES, np.arange(90) // 2 % 3)
DATA = pipelines.Data(ALL[:40], ALL[40:60], ALL[60:], CLASSES)
X = fn.data.to_float(DATA.test.images)
MODEL = fn.chain(
    conv=fn.conv2d(2, 3),
    act=fn.relu(),
    block=fn.residual(fn.conv2d(2, 3, padding=1)),
    flat=fn.flatten(),
    fc=fn.affine(3),
)
PAIR = MODEL, MODEL.init(fn.key(0), (1, 8, 8))[0]
SAID = fn.apply(*PAIR, X).argmax(axis=1)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    norms, options = [], {"data": DATA, "model": MODEL, "epochs": 2, "batch_size": 20, "grad_norms": True}
    return train(**options, out=tmp_path_factory.mktemp("run"), callback=lambda p: norms.append(p.grad_norms)), norms


def shown(figure):
    return [np.asarray(image.get_array()) for image in figure.axes[0].images]


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_a_run_and_its_data_show_as_tables(watched):
    run = watched[0]
    assert f"{run.history[-1].validation_loss:.4f}" in str(run).splitlines()[-1]
    assert f"accuracy {run.test_accuracy:.2%}" in run._repr_html_()
    assert DATA.counts().rows[0] == ("<b>", 14, 6, 10)
    for html in (run._repr_html_(), DATA._repr_html_()):
        assert "&lt;b&gt;" in html and "<b>" not in html and "\n" not in html
    assert "<td" in pipelines.summary(run)._repr_html_()


def test_curves_and_gradient_norms_are_those_of_the_run(watched):
    run, norms = watched
    loss, _, rate = figures.curves(run.path).axes
    assert list(loss.lines[1].get_ydata()) == [row.validation_loss for row in run.history]
    assert set(rate.lines[0].get_ydata()) == {run.settings.lr}
    lines = {line.get_label(): list(line.get_ydata()) for line in figures.grad_norms(norms).axes[0].lines}
    assert lines == {name: [step[name] for step in norms] for name in ("conv", "block.body", "fc")}
    assert len(norms) == 4


def test_a_log_scale_is_chosen_where_it_shows_more_and_hides_nothing():
    def scale(*losses, log=None):
        history = [fn.metrics.Epoch(n, n, 1.0, loss, None, None, None) for n, loss in enumerate(losses, 1)]
        return figures.curves(history, log=log).axes[0].get_yscale()

    assert [scale(2.0, 0.1), scale(2.0, 1.0, log=True)] == ["log"] * 2
    assert [scale(2.0, 1.0), scale(2.0, 0.1, 0.0), scale()] == ["linear"] * 3


def test_filters_and_feature_maps_are_the_models_own():
    params, outputs = PAIR[1], fn.activations(*PAIR, X[:1])
    assert np.array_equal(shown(figures.filters(PAIR)), params["conv"]["weight"][:, 0])
    assert np.array_equal(shown(figures.filters(PAIR, "block"))[1], params["block"]["body"]["weight"][1, 0])
    assert np.array_equal(shown(figures.filters(PAIR, "fc"))[0], params["fc"]["weight"].T)
    maps = figures.feature_maps(PAIR, DATA.test.images[0])
    assert texts(maps)[1:4] == ["conv to act, 2×6×6", "block.body, 2×6×6", "fc, 3"]
    assert np.array_equal(shown(maps)[1:5], [*outputs["act"][0], *outputs["block.body"][0]])
    assert len(maps.axes[0].child_axes) == 3  # a colour bar for each row
    assert np.array_equal(shown(figures.feature_maps(PAIR, X, "conv"))[1:], outputs["conv"][0])


def test_values_that_are_not_finite_are_never_shown_as_numbers():
    broken = MODEL, fn.trees.map_leaves(lambda array: array * np.nan, PAIR[1])
    assert "The blank values above are NaN or infinite." in texts(figures.feature_maps(broken, X, "conv"))
    for draw in (figures.filters, partial(figures.saliency, data=X), partial(figures.confusion, data=DATA)):
        with pytest.raises(fn.InputError, match="NaN or infinite"):
            draw(broken)


def test_confusion_and_mistakes_are_the_models_own():
    labels, counts = DATA.test.labels, np.zeros((3, 3))
    np.add.at(counts, (labels, SAID), labels != SAID)
    assert np.array_equal(shown(figures.confusion(PAIR, DATA))[0], counts)
    confidence = fn.metrics.log_softmax(fn.apply(*PAIR, X)).max(axis=1)
    surest = np.where(labels != SAID, confidence, -np.inf).argmax()
    figure = figures.mistakes(PAIR, DATA.test, classes="abc", count=2)
    assert np.array_equal(shown(figure)[0][..., 0], X[surest, 0])
    assert texts(figure)[1].startswith(f"is {'abc'[labels[surest]]}\nsaid {'abc'[SAID[surest]]}")
    assert texts(figures.mistakes(PAIR, fn.Dataset(X, SAID))) == ["0 of 30 answers are wrong"]


def test_saliency_is_for_the_class_that_it_names():
    def correlation(figure, slope):
        return np.corrcoef(shown(figure)[1].ravel(), slope.ravel())[0, 1]

    figure = figures.saliency(PAIR, X[0], label=CLASSES[1], classes=CLASSES)
    assert correlation(figure, fn.saliency(*PAIR, X[:1], 1)) == pytest.approx(1)
    assert figure._repr_png_().startswith(b"\x89PNG")
    one = fn.chain(flat=fn.flatten(), fc=fn.affine(1))
    params = one.init(fn.key(0), (1, 8, 8))[0]
    figure = figures.saliency((one, params), X[0], label="no", classes=("no", "yes"))
    assert correlation(figure, params["fc"]["weight"]) == pytest.approx(-1)


def test_the_classes_of_masks_have_a_legend():
    masks = IMAGES[:2, 0].astype(int) % 3
    legend = tasks.examples(IMAGES[:2], masks, masks).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["class 0", "class 1", "class 2"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: subject_of(MODEL), r"the pair \(model, params\)"),
        (lambda: figures.filters(PAIR, "act"), "there are conv, block.body, fc"),
        (lambda: figures.feature_maps(PAIR), "pass some as data="),
        (lambda: figures.feature_maps(PAIR, X[0, 0]), "expected an image"),
        (lambda: figures.feature_maps(PAIR, X, ["cnv"]), "no layer cnv"),
        (lambda: subject_of(PAIR).labelled(X), "needs labels"),
        (lambda: figures.confusion(PAIR, fn.Dataset(X, SAID + 3)), "from 0 to 2"),
        (lambda: figures.confusion(PAIR, DATA, classes="ab"), "2 are named"),
        (lambda: figures.mistakes((MODEL[:2], PAIR[1]), DATA), "a score for each class"),
        (lambda: figures.saliency(PAIR, X, label=3), "no class 3"),
        (lambda: figures.grad_norms([None]), "grad_norms=True"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(fn.InputError, match=words):
        call()


@pytest.mark.slow
def test_a_report_has_saliency_unless_the_users_op_has_no_gradient_by_the_image(watched, tmp_path):
    assert "Which pixels matter" in pipelines.report(watched[0], DATA).read_text(encoding="utf-8")
    first = fn.frozen(fn.Op(lambda params, x: (x.round(), None), lambda cache, dout: 1 / 0))
    run = pipelines.train(data=DATA, model=fn.chain(first=first, rest=MODEL), out=tmp_path, max_steps=1, quiet=True)
    assert {"feature_maps", "saliency"} & {path.stem for path in run.path.glob("report/*")} == {"feature_maps"}


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "import matplotlib.pyplot as plt; plt.close(plt.figure())"])
def test_a_notebook_shows_a_figure_once_and_keeps_none(before):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        f"{before}\nimport gc, weakref, fnnet as fn, pipelines",
        "model = fn.conv2d(2, 3); pair = model, model.init(fn.key(0), (1, 4, 4))[0]; pipelines.figures.filters(pair)",
        "figure = weakref.ref(pipelines.figures.filters(pair)); gc.collect(); assert figure() is None",
        "model",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    kinds = [[set(out.data) - {"text/plain"} for out in cell.outputs] for cell in nbclient.execute(notebook).cells[1:]]
    assert kinds == [[{"image/png"}], [], [{"text/html"}]]
