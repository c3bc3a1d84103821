"""Reports in the shape of a transformer's, of any size and with known values, written without Spotter."""

import h5py
import numpy as np

ABSENT = np.array(0x7FF80000000007A2, np.uint64).view(float)[()]
LAYERS = ["ln_1", "attn.qkv", "attn.out", "ln_2", "mlp.fc1", "mlp.fc2"]
SIZE = 400


def tensor_names(blocks):
    inner = [
        f"blocks.{block}.{layer}.{kind}" for block in range(blocks) for layer in LAYERS for kind in ["weight", "bias"]
    ]
    return ["embed.weight", *inner, "head.weight"]


def transformer_columns(blocks, steps, everything=False):
    """By key. Tensor i has gradients of about (1 + i / 1000) / 100, and one of its elements is zero."""
    random = np.random.default_rng(0)
    shape = (steps, len(tensor_names(blocks)))
    columns = {"main/loss": 2 + 100 / np.arange(50, steps + 50) + random.uniform(0, 0.2, steps)}
    for group, scale in [("data", 1), ("grad", 1e-2), ("update", 1e-3)]:
        rms = scale * (1 + np.arange(shape[1]) / 1000) * random.lognormal(0, 0.1, shape)
        statistics = {"l2": rms * SIZE**0.5, "zeros": np.ones(shape, int), "nans": np.zeros(shape, int)}
        statistics["percentiles"] = rms[..., None] * np.linspace(-3, 3, 7 if everything else 3)
        for name in ["mean", "std", "min", "max", "absmax", "l1"] if everything else ["mean"]:
            statistics[name] = rms * random.normal(size=shape)
        columns |= {f"parameters/{group}/{name}": values for name, values in statistics.items()}
    columns["experts/load"] = random.uniform(size=(steps, 3))
    return columns


def write_report(path, columns, findings=(), names=None):
    """A finding is a rule, a tensor and an iteration. The file appears at once, as at a commit."""
    names = names or tensor_names(columns["parameters/grad/l2"].shape[1] // 12)
    axes = {"parameters": ("parameter", names), "experts": ("expert", ["first", "second", "third"])}
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path.with_suffix(".new"), "w") as file:
        file.attrs["spotter_format"] = 1

        def scale(name, values):
            if name not in file:
                file[name] = values
                file[name].make_scale()
            return file[name]

        for key, values in columns.items():
            table = key.split("/")[0]
            file[key] = values
            file[key].dims[0].attach_scale(scale(f"{table}/iteration", np.arange(1, len(values) + 1)))
            if values.ndim > 1:
                file[key].dims[1].attach_scale(scale(f"{table}/{axes[table][0]}", axes[table][1]))
            if values.ndim > 2:
                file[key].dims[2].attach_scale(scale(f"{table}/percentile", np.linspace(5, 95, values.shape[2])))
        file["parameters/size"] = np.full(len(names), SIZE)
        file["parameters/size"].dims[0].attach_scale(file["parameters/parameter"])
        if findings:
            rules, tensors, iterations = map(list, zip(*findings, strict=True))
            fields = {"rule": rules, "tensor": tensors, "first_iteration": iterations, "found_at": iterations}
            fields |= {"evidence": ["It was seen."] * len(rules), "advice": ["Try this."] * len(rules)}
            for name, values in fields.items():
                file[f"findings/{name}"] = values
                file[f"findings/{name}"].dims[0].attach_scale(scale("findings/finding", np.arange(len(rules))))
    path.with_suffix(".new").replace(path)
    return path
