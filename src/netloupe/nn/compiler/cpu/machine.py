"""The processor that code is generated for, and the way from LLVM IR to code that runs on it."""

from dataclasses import dataclass
from functools import cache

from llvmlite import binding, ir


def round_up(n: int, multiple: int) -> int:
    return -(-n // multiple) * multiple


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str
    lanes: int  # floats in a vector register
    registers: int

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and vectors of a product that stay in registers, beside their operands."""
        return (6, 4) if self.registers >= 32 else (6, 2)

    @property
    def panel(self) -> int:
        """Packed matrices are cut into strips of this many columns."""
        return self.tile[1] * self.lanes

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def optimise(self, module: ir.Module) -> tuple[binding.ModuleRef, binding.TargetMachine]:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        architecture = binding.Target.from_triple(self.triple)
        target = architecture.create_target_machine(self.cpu, self.features, opt=2, jit=True)
        module.triple, module.data_layout = self.triple, str(target.target_data)
        parsed = binding.parse_assembly(str(module))
        parsed.verify()
        # The code is already vectorised and tiled. LLVM's full pipeline only adds compile time.
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.add_instruction_combine_pass()
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        passes.run(parsed, binding.create_pass_builder(target, tuning))
        return parsed, target

    def load(self, module: ir.Module) -> binding.ExecutionEngine:
        """Compile the module. Its functions can be called for as long as the engine lives."""
        engine = binding.create_mcjit_compiler(*self.optimise(module))
        engine.finalize_object()
        return engine


@cache
def host() -> Machine:
    features = binding.get_host_cpu_features()
    triple = binding.get_process_triple()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    registers = 16 if triple.startswith("x86_64") and lanes < 16 else 32
    return Machine(triple, binding.get_host_cpu_name(), features.flatten(), lanes, registers)
