"""A small inference runtime: plan an arena from the specs, configure once, run many times."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tilefill import kernels

Node = tuple[str, dict[str, np.ndarray], dict[str, object]]  # a kernel's name, inputs and attrs

# Each node reads the output of the one before it.
GRAPH: list[Node] = [
    ("MirrorPad", {"paddings": np.array([[2, 2], [2, 2]])}, {"mode": "reflect"}),
    ("Relu", {}, {}),
    ("Repeat", {"repeats": np.array(2)}, {"axis": 1}),
    ("Tile", {"multiples": np.array([3, 1])}, {}),
]


def relu(call: kernels.Call) -> None:
    np.maximum(call.inputs["input"][call.window.slices], 0, out=call.out)


class Interpreter:
    def __init__(self, graph: list[Node], spec: kernels.TensorSpec) -> None:
        self.kernels: list[kernels.Kernel] = []
        for name, inputs, attrs in graph:
            self.kernels.append(kernels.configure(name, {"input": spec, **inputs}, attrs))
            spec = self.kernels[-1].output

        # Only a node's input and output are alive together, so two slots take turns.
        specs = [kernel.output for kernel in self.kernels]
        slot = -(-max(spec.nbytes for spec in specs) // 64) * 64
        self.arena = np.empty(2 * slot, np.uint8)
        self.tensors = [
            np.ndarray(spec.shape, spec.dtype, self.arena, i % 2 * slot)
            for i, spec in enumerate(specs)
        ]

    def invoke(self, tensor: np.ndarray, pool: ThreadPoolExecutor) -> np.ndarray:
        for kernel, out in zip(self.kernels, self.tensors, strict=True):
            jobs = [
                pool.submit(kernel.run, out, window, input=tensor)
                for window in kernel.window.split(2)
            ]
            for job in jobs:
                job.result()
            tensor = out
        return tensor


def main() -> None:
    kernels.register("Relu", "cpu", relu)
    interpreter = Interpreter(GRAPH, kernels.TensorSpec((32, 32), np.float32))
    print(*interpreter.kernels, f"arena: {interpreter.arena.nbytes} bytes", sep="\n")
    rng = np.random.default_rng(0)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(100):
            x = rng.standard_normal((32, 32), np.float32)
            expected = np.tile(np.pad(x, 2, "reflect").clip(0).repeat(2, 1), (3, 1))
            np.testing.assert_array_equal(interpreter.invoke(x, pool), expected)
    print("100 runs match NumPy")


if __name__ == "__main__":
    main()
