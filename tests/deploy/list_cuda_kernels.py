"""Write cuda_kernels.json from the kernel registry of the installed onnxruntime-gpu.

Run it whenever requirements.lock moves to another onnxruntime. To list its kernels, ONNX Runtime
starts each of its providers, so this needs a GPU, CUDA and TensorRT, or stand-ins for their calls.
"""

import json
import os
from collections import defaultdict
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
from onnxruntime.capi._pybind_state import get_all_opkernel_def

# "Op since until" -> for each kernel, the element types that each type parameter may take
kernels = defaultdict(set)
for kernel in get_all_opkernel_def():
    if kernel.provider == "CUDAExecutionProvider" and not kernel.domain:
        types = (
            f"{parameter}=" + "|".join(sorted(t[7:-1] for t in allowed if t.startswith("tensor(")))
            for parameter, allowed in sorted(kernel.type_constraints.items())
        )
        kernels["{} {} {}".format(kernel.op_name, *kernel.version_range)].add(" ".join(types))

assert kernels, "this onnxruntime lists no CUDA kernels"
lines = [f"{json.dumps(key)}: {json.dumps(sorted(kernels[key]))}" for key in sorted(kernels)]
text = (
    f'{{"onnxruntime": "{onnxruntime.__version__}", "kernels": {{\n' + ",\n".join(lines) + "\n}}\n"
)
Path(__file__).with_name("cuda_kernels.json").write_text(text)
