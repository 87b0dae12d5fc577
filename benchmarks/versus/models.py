"""The checkpoints that are measured."""

import json
import shutil
from pathlib import Path

from versus.process import Json

# Qwen3-30B-A3B's layers, but only a few of them, and a vocabulary to match.
MOE_TARGET = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_hidden_layers": 4,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
    "vocab_size": 16384,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
    "hidden_act": "silu",
    "tie_word_embeddings": False,
}

MOE_DRAFTER = {
    **{key: value for key, value in MOE_TARGET.items() if "expert" not in key and "moe" not in key},
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "num_hidden_layers": 2,
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
}


def folder_of(model: str) -> Path:
    """A folder as it is, or a Hugging Face model's place in the shared cache."""
    if Path(model).is_dir():
        return Path(model).resolve()
    from huggingface_hub import snapshot_download

    files = ["config.json", "generation_config.json", "tokenizer*.json", "model*.safetensors*"]
    return Path(snapshot_download(model, allow_patterns=files))


def config_only(folder: Path, config: Json) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def scrambled(model: Path, folder: Path) -> Path:
    """A useless drafter: `model` with its vocabulary shuffled. It costs as much as the real one."""
    if not folder.exists():
        import torch
        from safetensors.torch import load_file, save_file

        partial = folder.with_name(folder.name + ".partial")
        shutil.copytree(model, partial, dirs_exist_ok=True)
        for shard in partial.glob("*.safetensors"):
            tensors = load_file(model / shard.name)
            for name in tensors.keys() & {"model.embed_tokens.weight", "lm_head.weight"}:
                seeded = torch.Generator().manual_seed(0)
                tensors[name] = tensors[name][torch.randperm(len(tensors[name]), generator=seeded)]
            save_file(tensors, shard)
        partial.rename(folder)
    return folder
