"""Generated code: other processors, the bounds of its arrays, threads and processes."""

import ctypes
import mmap
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import own_cells
import pytest
import torch
from llvmlite import binding
from samples import assert_close, tensors, with_gradients
from torch.nn.utils.rnn import PackedSequence

from netloupe.nn import GRU, Recurrent, cells, plain_loop
from netloupe.nn.compiler.cpu import launch, threads
from netloupe.nn.compiler.cpu.kernel import write_kernel
from netloupe.nn.compiler.cpu.layout import CpuLayout
from netloupe.nn.compiler.cpu.machine import Machine, host
from netloupe.nn.compiler.cpu.matrices import write_library
from netloupe.nn.compiler.program import Program

X86 = {"avx2": ("haswell", 8), "sse2": ("x86-64", 4)}


def results(layer, x, lengths=None):
    with torch.no_grad():
        inferred = tensors(layer(x, lengths=lengths))
    return inferred + with_gradients(layer(x, lengths=lengths), [x, *layer.parameters()])


def check(layer, x, lengths=None):
    with plain_loop():
        expected = results(layer, x, lengths)
    assert_close(results(layer, x, lengths), expected)


@pytest.mark.parametrize("feature", X86)
@pytest.mark.parametrize(
    "step", [own_cells.layer_norm_lstm, cells.gru_original], ids=lambda c: c.name
)
def test_narrower_x86_processors(monkeypatch, feature, step):
    if not binding.get_host_cpu_features().get(feature):
        pytest.skip(f"this processor has no {feature}")
    cpu, lanes = X86[feature]
    monkeypatch.setattr(launch, "host", lambda: Machine(host().triple, cpu, "", lanes, 16))
    torch.manual_seed(0)
    layer = Recurrent(step, 11, 37, bidirectional=True)
    check(layer, torch.randn(5, 9, 11, requires_grad=True), torch.randint(1, 6, (9,)))
    check(layer, torch.randn(1, 1, 11, requires_grad=True))


def test_arm_code_compiles_to_fused_vector_instructions():
    machine = Machine("aarch64-unknown-linux-gnu", "generic", "+neon", 4, 32)
    params, _ = Recurrent(own_cells.layer_norm_lstm, 11, 37).pass_weights(0)
    programs = [Program(params, ["h"], mode) for mode in ("forward", "backward")]
    kernels = [write_kernel(CpuLayout(program, machine), 2, lambda _: 64) for program in programs]
    for module in [write_library(machine), *kernels]:
        parsed, target = machine.optimise(module)
        assert "fmla\tv" in target.emit_assembly(parsed)


def guarded(tensor):
    """A copy that ends where a page that cannot be touched begins."""
    size = tensor.numel() * 4
    end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, end + mmap.PAGESIZE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address + end), mmap.PAGESIZE, 0) == 0
    flat = torch.frombuffer(memory, dtype=torch.float32, count=tensor.numel(), offset=end - size)
    return flat.view(tensor.shape).copy_(tensor)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize(
    ("inputs", "hidden", "batch"),
    [(5, 19, 1), (5, 19, 200), (300, 333, 3), (16, 48, 1), (48, 336, 100)],
)
def test_nothing_past_an_arrays_end_is_touched_and_nothing_unwritten_is_used(
    monkeypatch, inputs, hidden, batch
):
    torch.manual_seed(0)
    layer, x = Recurrent(cells.peephole, inputs, hidden), torch.randn(3, batch, inputs)
    for parameter in layer.parameters():
        parameter.data = guarded(parameter.data)
    for allocator in ("empty", "scratch"):
        monkeypatch.setattr(launch, allocator, lambda *shape: guarded(torch.full(shape, torch.nan)))
    check(layer, guarded(x).requires_grad_())
    check(layer, guarded(x[:1]).requires_grad_())


def test_what_would_reach_outside_an_array_is_refused():
    layer, x = GRU(5, 19), torch.randn(4, 3, 5)
    for lengths in ([5, 1, 1], [-1, 1, 1], [1, 1], [1.0, 1.0, 1.0]):
        with pytest.raises(ValueError, match="lengths"):
            layer(x, lengths=lengths)
    for sizes, order in (([3, 3], None), ([2, 3], None), ([3, 2], torch.tensor([0, 1, 7]))):
        with pytest.raises(ValueError, match="do not agree"):
            layer(PackedSequence(torch.randn(5, 5), torch.tensor(sizes), order, order))
    for arguments in ((x[..., :4],), (x, torch.zeros(1, 2, 19)), (x[:0],)):
        with pytest.raises(RuntimeError, match=r"Expected|one step"):
            layer(*arguments)
    with pytest.raises(RuntimeError, match="reset of shape"):
        layer(x, reset=torch.zeros(3, 4))
    layer.weight_hh_l0.data = torch.zeros(57, 18)
    with pytest.raises(RuntimeError, match="parameters of shapes"):
        layer(x)


def test_a_zero_gradient_with_no_memory():
    layer = GRU(5, 19)
    torch.sgn(layer(torch.randn(4, 3, 5))[0]).sum().backward()
    assert not layer.weight_hh_l0.grad.any()


@pytest.fixture
def busy():
    """Enough work for a team of threads, and its results."""
    torch.manual_seed(0)
    layer, x = GRU(16, 64), torch.randn(30, 16, 16, requires_grad=True)
    return layer, x, results(layer, x)


@pytest.mark.parametrize("count", [1, 3])
def test_torchs_thread_count_is_obeyed_and_kept(monkeypatch, busy, count):
    layer, x, expected = busy
    before, asked, run = torch.get_num_threads(), set(), threads.openmp_functions
    monkeypatch.setattr(threads, "openmp_functions", lambda size: asked.add(size) or run(size))
    torch.set_num_threads(count)
    try:
        assert_close(results(layer, x), expected)
        check(Recurrent(cells.peephole, 300, 333), torch.randn(3, 3, 300, requires_grad=True))
        assert (asked, torch.get_num_threads()) == ({threads.available()}, count)
    finally:
        torch.set_num_threads(before)


def test_four_threads_at_once(busy):
    layer, x, expected = busy
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: results(layer, x), range(24)):
            assert_close(result, expected, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_fork_before_the_first_call():
    script = """
import os, signal, torch
from netloupe.nn import GRU
layer, x = GRU(16, 64), torch.randn(30, 16, 16)
torch.ones(10**7).sum()  # starts the team, which the child inherits dead
if os.fork() == 0:
    signal.alarm(30)
    os._exit(layer(x)[0].shape[-1])
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"64"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_fork_and_data_loader_workers(busy):
    layer, x, expected = busy
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send(layer(x)[0][-1].tolist()), daemon=True
    )
    child.start()
    assert ours.poll(60)
    assert_close([torch.tensor(ours.recv())], [expected[0][-1]])
    loader = torch.utils.data.DataLoader(
        range(4),
        num_workers=2,
        collate_fn=lambda _: layer(x)[0].detach(),
        timeout=60,
        multiprocessing_context="fork",
    )
    assert_close(list(loader), expected[:1] * 4)
