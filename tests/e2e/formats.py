"""Reading and writing the tensors of an Editable as numbers, in the published weight formats."""

import numpy as np

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
E4M3 = np.array(
    [(c % 8 / 8 + (c >= 8)) * 2.0 ** (max(c // 8, 1) - 7) for c in range(127)], np.float32
)


def read(tensor):
    dtype, shape, body = tensor
    if dtype == "BF16":
        values = (np.frombuffer(body, "<u2").astype("<u4") << 16).view("<f4")
    elif dtype == "F8_E4M3":
        codes = np.frombuffer(body, "u1")
        values = np.where(codes & 128, -1, 1).astype("<f4") * E4M3[codes & 127]
    else:
        assert dtype == "F32"
        values = np.frombuffer(body, "<f4")
    return values.reshape(shape).copy()


def stored(values, dtype="F32"):
    values = np.asarray(values, "<f4" if dtype == "F32" else "u1")
    return [dtype, list(values.shape), values.tobytes()]


def pop_matrix(files, module):
    """Removes a plain or block FP8 matrix, and returns its values."""
    values = read(files.tensors.pop(f"{module}.weight"))
    if scales := files.tensors.pop(f"{module}.weight_scale_inv", None):
        block = files.config["quantization_config"]["weight_block_size"]
        rows, cols = values.shape
        values *= np.kron(read(scales), np.ones(block, "<f4"))[:rows, :cols]
    return values


def nearest(table, values):
    return np.abs(np.abs(values)[..., None] - table).argmin(-1)


def rewrite(files, module, form):
    """Rounds a matrix to NVFP4, and stores that as "modelopt" or "compressed-tensors" would, or
    as the same values in "float32"."""
    values = pop_matrix(files, module)
    blocks = values.reshape(len(values), -1, 16)
    outer = np.float32(np.abs(values).max() / (6 * 448))
    scales = np.maximum(nearest(E4M3, np.abs(blocks).max(-1) / (6 * outer)), 1)
    steps = E4M3[scales][..., None] * outer
    magnitudes = nearest(E2M1, blocks / steps)
    codes = (magnitudes + 8 * (blocks < 0)).reshape(values.shape)
    packed = stored(codes[:, ::2] | codes[:, 1::2] << 4, "U8")
    block_scales = stored(scales, "F8_E4M3")
    parts = {
        "float32": {
            "weight": stored((np.sign(blocks) * E2M1[magnitudes] * steps).reshape(values.shape))
        },
        "modelopt": {
            "weight": packed,
            "weight_scale": block_scales,
            "weight_scale_2": stored(outer),
            "input_scale": stored(0.01),
        },
        "compressed-tensors": {
            "weight_packed": packed,
            "weight_scale": block_scales,
            "weight_global_scale": stored([1 / outer]),
            "input_global_scale": stored([100]),
        },
    }[form]
    files.tensors |= {f"{module}.{part}": tensor for part, tensor in parts.items()}
