"""A copy of a tiny checkpoint whose config and tensors a test can change."""

import json
import shutil
import struct


class Editable:
    """Change `config` and `tensors` (name to [dtype, shape, bytes]), then call `save`."""

    def __init__(self, source, folder):
        self.folder = shutil.copytree(source, folder, copy_function=shutil.copyfile)
        self.folder.chmod(0o755)
        self.config = json.loads((source / "config.json").read_text())
        self.tensors = {}
        for shard in sorted(self.folder.glob("*.safetensors")):
            self.read(shard.read_bytes())
            shard.unlink()
        (self.folder / "model.safetensors.index.json").unlink(missing_ok=True)

    def read(self, data):
        start = 8 + struct.unpack_from("<Q", data)[0]
        for name, entry in json.loads(data[8:start]).items():
            if name != "__metadata__":
                first, end = entry["data_offsets"]
                body = data[start + first : start + end]
                self.tensors[name] = [entry["dtype"], entry["shape"], body]

    def set(self, dotted_key, value):
        """None stands for an absent key."""
        *sections, key = dotted_key.split(".")
        holder = self.config
        for section in sections:
            holder = holder.setdefault(section, {})
        holder[key] = value
        return self

    def drop(self, *prefixes):
        self.tensors = {k: v for k, v in self.tensors.items() if not k.startswith(prefixes)}
        return self

    def resize(self, name, rows):
        """Cuts a tensor to so many rows, or pads it with zeros."""
        dtype, shape, body = self.tensors[name]
        size = len(body) // shape[0] * rows
        self.tensors[name] = [dtype, [rows, *shape[1:]], body[:size].ljust(size, b"\0")]
        return self

    def save(self):
        header, data = {}, b""
        for name, (dtype, shape, body) in self.tensors.items():
            offsets = [len(data), len(data) + len(body)]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
            data += body
        text = json.dumps(header).encode()
        if self.tensors or not (self.folder / "pytorch_model.bin").exists():
            weights = struct.pack("<Q", len(text)) + text + data
            (self.folder / "model.safetensors").write_bytes(weights)
        (self.folder / "config.json").write_text(json.dumps(self.config))
        return self.folder
