import torch
from torch import nn

import netloupe
from netloupe.nn import Recurrent, cells


def test_outputs_are_kept_from_in_place_operations_and_second_calls_are_numbered():
    convolution, x = nn.Conv2d(2, 2, 3), torch.randn(1, 2, 8, 8)
    seen = netloupe.trace(nn.Sequential(convolution, nn.ReLU(inplace=True), convolution), x)
    assert list(seen) == ["0", "1", "0:2", ""]
    assert seen["0"].output.equal(convolution(x))
    assert seen["0:2"].output.equal(convolution(convolution(x).relu()))


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout().eval())
    netloupe.trace(model, torch.randn(4, 3))
    assert [module.training for module in model.modules()] == [True, True, False]
    assert model[0].num_batches_tracked == 0
    assert not any(module._forward_hooks for module in model.modules())


def test_gates_obey_the_cells_equations_and_are_zero_on_padding():
    layer, x = Recurrent(cells.lstm, 3, 20, 2, bidirectional=True), torch.randn(7, 5, 3)
    lengths = [7, 3, 5, 1, 7]
    seen = netloupe.trace(layer, x, lengths=lengths)[""]
    gates = seen.gates
    assert gates["forget"].shape == (4, 5, 7, 20)
    assert not gates["forget"][:, 1, 3:].any()
    torch.testing.assert_close(gates["h"], gates["output"] * gates["c"].tanh())
    written = gates["input"] * gates["candidate"]
    kept = gates["forget"][0, :, 1:] * gates["c"][0, :, :-1]
    torch.testing.assert_close(gates["c"][0, :, 1:], kept + written[0, :, 1:])
    torch.testing.assert_close(gates["h"][3].transpose(0, 1), seen.output[0][..., 20:])
