import pytest
import torch
from torch.nn import functional

from mdss.model.network import ORIENTATIONS, RNN_WIDTH, Dense, Encoder, turned, weighted_loss
from mdss.settings.training import TrainingSettings


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    encoder = Encoder()
    for _ in range(10):  # so that the normalisation has statistics to fold
        encoder(2 * torch.randn(1, 2, 3, 100, 100) + 1)
    return encoder.eval().requires_grad_(False)


def test_the_papers_settings_are_the_defaults():
    assert (TrainingSettings().dropout, TrainingSettings().learning_rate) == (0.7, 0.005)


def test_the_encoder_is_five_convolutions_and_an_rnn_over_the_patches(encoder):
    sequence = torch.randn(20, 3, 100, 100)
    maps = sequence
    assert len(encoder.cnn) == 5
    for layer in encoder.cnn:
        maps = layer.normalisation(layer.convolution(maps)).relu()
    expected = encoder.rnn(maps.mean((2, 3)))[0].mean(0)
    for dtype, tolerance in ((torch.float32, 1e-5), (torch.bfloat16, 5e-3)):
        found = encoder.frozen(dtype)(sequence[None].to(dtype))[0][0]
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


def test_turning_the_kernels_equals_flipping_and_rotating_the_patches(encoder):
    patches = torch.randn(1, 2, 3, 100, 100)
    upright = encoder(patches)[0]
    for orientation in range(ORIENTATIONS):
        found = encoder(turned(patches, orientation), orientation)[0]
        torch.testing.assert_close(found, upright, atol=1e-6, rtol=0)
    corners = torch.arange(4).view(2, 2)
    assert len({tuple(turned(corners, i).flatten().tolist()) for i in range(ORIENTATIONS)}) == 8
    assert (encoder(patches, 1)[0] - upright).abs().max() > 1e-5


def test_each_dense_variant_is_two_layers_on_the_output_with_the_features_appended():
    torch.manual_seed(0)
    dense = Dense(7, variants=2).eval().requires_grad_(False)
    for parameter in dense.parameters():
        parameter.normal_()
    outputs, features = torch.randn(5, RNN_WIDTH), torch.randn(2, 5, 7)
    labels = torch.tensor([0, 1, 1, 0, 1])
    first = torch.cat([dense.from_rnn[1], dense.from_features[1]])
    hidden = (torch.cat([outputs, features[1]], 1) @ first + dense.hidden_bias[1]).relu()
    expected = hidden @ dense.to_classes[1] + dense.class_bias[1]
    logits = dense(outputs, features)
    torch.testing.assert_close(logits[1], expected, atol=1e-4, rtol=1e-4)
    loss = weighted_loss(logits, labels, torch.ones(5))[1]
    torch.testing.assert_close(loss, functional.cross_entropy(logits[1], labels))
