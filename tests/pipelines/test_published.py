"""Published networks, and files of params."""

import json
import sys
from types import ModuleType

import numpy as np
import pytest
import safetensors.numpy

import fnnet as fn
import pipelines
from fnnet.trees import FrozenDict, leaves
from pipelines.runs.description import describe, rebuild
from tests.helpers import bits

RESNET, MOBILENET = "timm/resnet18.a1_in1k", "timm/mobilenetv3_small_100.lamb_in1k"
# Every 200th logit that timm 1.0 gives for `ripples()`.
TIMM = {RESNET: [-12.7141, -3.443, -3.9049, -6.5001, -8.1481], MOBILENET: [-5.956, -2.9673, -3.5576, -1.9077, -2.102]}
TREE = {
    "z": {"weight": np.arange(6.0).reshape(2, 3).T, "bias": np.float32([1, 2, 3])[::2]},
    "empty": {},
    "a": {"größe": np.array(7), "mask": np.array([True])},
}


def ripples():
    y, x = np.mgrid[:64, :64]
    return np.float32([[0.5 + 0.5 * np.sin(y * x / (40 * k)) for k in (1, 2, 3)]])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "parameters"), [(RESNET, 11_689_512), (MOBILENET, 2_542_856)])
def test_the_published_logits_here_and_in_onnx(name, parameters, tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(name, "model.safetensors")
    except OSError:
        pytest.skip("the Hugging Face hub cannot be reached")
    model, params = pipelines.pretrained(name)
    assert sum(row.parameters for row in fn.summarize(model, (3, 64, 64))) == parameters
    pipelines.export((model, params, (3, 64, 64)), tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    for logits in (fn.apply(model, params, ripples()), session.run(None, {"images": ripples()})[0]):
        np.testing.assert_allclose(logits[0, ::200], TIMM[name], atol=1e-3)


@pytest.fixture(scope="module")
def own_weights():
    """Random params of MobileNetV3 for seven classes, and the same as a file of timm's would hold them."""
    network = pipelines.PUBLISHED[MOBILENET]
    params, tensors = network.make((3, 32, 32), 7).init(fn.key(1), (3, 32, 32))[0], {}
    for path, value in leaves(params).items():
        layer, _, part = path.rpartition(".")
        stored = value if value.ndim != 2 else value.T if layer == "fc" else value.T[:, :, None, None]
        tensors[f"{network.layers[layer]}.{part}"] = stored.copy()
    return params, tensors | {"bn1.num_batches_tracked": np.array(5)}


def test_a_local_file_needs_no_hub(own_weights, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    safetensors.numpy.save_file(own_weights[1], tmp_path / "model.safetensors")
    model, params = pipelines.pretrained(tmp_path)
    assert list(bits(params).items()) == list(bits(own_weights[0]).items())
    assert all(value.flags.c_contiguous for value in leaves(params).values())
    assert fn.apply(model, params, ripples()).shape == (1, 7)
    assert describe(rebuild(json.loads(json.dumps(describe(model))))) == describe(model)
    with pytest.raises(fn.InputError, match=r"pip install .*\[pretrained\]"):
        pipelines.pretrained(RESNET)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bn1.bias": None}, "it has no bn1.bias"),
        ({"bn1.bias": np.zeros(3, "f")}, r"bn1.bias has the shape \(3,\)"),
        ({"blocks.9.weight": np.zeros(3, "f")}, "no place for blocks.9.weight"),
        ({"conv_stem.weight": None}, "does not hold the weights"),
    ],
)
def test_the_weights_of_another_network_are_refused(own_weights, change, message, tmp_path):
    tensors = {name: value for name, value in (own_weights[1] | change).items() if value is not None}
    safetensors.numpy.save_file(tensors, tmp_path / "other.safetensors")
    with pytest.raises(fn.InputError, match=message):
        pipelines.pretrained(tmp_path / "other.safetensors")


def test_an_unknown_name_and_a_failed_download(monkeypatch):
    def download(*_):
        raise ConnectionError("no route\nmore")

    monkeypatch.setitem(sys.modules, "huggingface_hub", hub := ModuleType("huggingface_hub"))
    hub.hf_hub_download = download
    with pytest.raises(fn.InputError, match=f"resnet19 is neither .* {RESNET}"):
        pipelines.pretrained("resnet19")
    with pytest.raises(fn.InputError, match=r"pass its path \(no route\)$"):
        pipelines.pretrained(RESNET)


@pytest.mark.parametrize("name", [RESNET, MOBILENET])
def test_only_the_head_learns_behind_frozen_stages(name):
    network = pipelines.PUBLISHED[name]
    *stages, (last, head) = network.make((1, 20, 20), 3).children.items()
    model = fn.chain(**{stage: fn.frozen(op) for stage, op in stages}, **{last: head})
    params, batch = model.init(fn.key(0), (1, 20, 20))[0], (np.ones((2, 1, 20, 20), "f"), np.arange(2))
    _, grads = fn.loss_and_grads(model, fn.softmax_cross_entropy(), params, batch, key=fn.key(0))
    assert list(grads) == [network.head]


def test_params_come_back_as_they_were(tmp_path):
    pipelines.save_params(TREE, path := tmp_path / "params.safetensors")
    loaded = pipelines.load_params(str(path))
    assert (repr(loaded), bits(loaded)) == (repr(FrozenDict(TREE)), bits(TREE))
    assert not loaded["z"]["weight"].flags.writeable
    assert bits(safetensors.numpy.load_file(path)) == bits(TREE)
    assert list(tmp_path.iterdir()) == [path]


def test_damage_never_gives_other_params(tmp_path):
    pipelines.save_params(TREE, path := tmp_path / "params.safetensors")
    whole = path.read_bytes()
    name = range(whole.index(b"fnnet"), whole.index(b"fnnet") + 5)  # with another name, it is another program's file
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole)) if at not in name]
    for content in (b"", whole[:-1], whole + b"0", *flipped):
        path.write_bytes(content)
        with pytest.raises(fn.InputError, match="damaged"):
            pipelines.load_params(path)


@pytest.mark.parametrize("tree", [{"a": None}, {"a": "text"}, {1: np.ones(1)}, {"a.b": 1, "a": {"b": 2}}])
def test_a_tree_that_cannot_be_saved_leaves_the_old_file(tree, tmp_path):
    (path := tmp_path / "params.safetensors").write_bytes(b"old")
    with pytest.raises(fn.InputError):
        pipelines.save_params(tree, path)
    assert path.read_bytes() == b"old"
