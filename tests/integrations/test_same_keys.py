"""A model and its ONNX export give the same problems, so that tuning either serves both."""

import pytest

import tunery
from tests.integrations.pytorch import torch

transformers = pytest.importorskip("transformers")
pytest.importorskip("onnxscript")
pytestmark = pytest.mark.usefixtures("fresh_compiler")


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1], num_labels=5)
    return transformers.ResNetForImageClassification(config), (torch.randn(2, 3, 32, 32),)


def bert():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1}
    # Without a mask, the exporter makes one up, which PyTorch does not compute.
    inputs = torch.randint(50, (2, 9)), torch.tensor([[1] * 9, [1] * 6 + [0] * 3])
    return transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes)), inputs


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("build", [resnet, bert])
def test_a_model_and_its_export(build, tmp_path):
    model, inputs = build()
    for parameter in model.eval().parameters():
        parameter.normal_()  # or the exporter drops biases of zero
    torch.onnx.export(model, inputs, tmp_path / "model.onnx", verbose=False)
    from_torch, from_onnx = tunery.from_torch(model, inputs), tunery.read(tmp_path / "model.onnx")
    assert len(from_torch) >= 6
    assert {problem.key for problem in from_torch} == {problem.key for problem in from_onnx}
