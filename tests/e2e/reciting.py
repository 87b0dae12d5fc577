"""A model whose answer a test dictates."""

import json
import struct

from editable import Editable

WIDTH = 64
# ChatML that shows the model every tool, thought, call and result.
TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{% for t in tools %}{{ t | tojson }}\n{% endfor %}"
    "<|im_end|>\n{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning %}({{ m.reasoning }}){% endif %}{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function.name }} "
    "{{ c.function.arguments | tojson }}</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _spelling(piece):
    """As a byte-level vocabulary has it."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = sorted(set(range(256)) - set(visible))
    data = piece if isinstance(piece, bytes) else piece.encode()
    return "".join(chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in data)


def _floats(shape, values):
    return ["F32", shape, struct.pack(f"<{len(values)}f", *values)]


def reciting_model(checkpoints, folder, *pieces, template=TEMPLATE):
    """A Llama that answers every prompt with these pieces, a token each, and ends its turn.

    Its layer adds nothing, so each token alone chooses the next. The pieces must differ from each
    other and from the prompt's last token. It is greedy by default.
    """
    model = Editable(checkpoints / "llama", folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    ids = [vocabulary.setdefault(_spelling(piece), len(vocabulary)) for piece in pieces]
    assert len(set(ids)) == len(ids) < WIDTH
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(
        json.dumps(settings | {"chat_template": template})
    )
    (folder / "generation_config.json").write_text('{"temperature": 0}')

    size = len(vocabulary)
    embedding, head = [0] * (size * WIDTH), [0] * (size * WIDTH)
    for token in range(size):
        embedding[token * WIDTH + (ids.index(token) + 1 if token in ids else 0)] = 1
    for place, token in enumerate([*ids, vocabulary["<|im_end|>"]]):
        head[token * WIDTH + place] = 4
    norms = ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm")
    matrices = [f"self_attn.{part}" for part in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
    zeros = _floats([WIDTH, WIDTH], [0] * WIDTH**2)
    model.tensors = {
        "model.embed_tokens.weight": _floats([size, WIDTH], embedding),
        "lm_head.weight": _floats([size, WIDTH], head),
        **{f"model.{name}.weight": _floats([WIDTH], [1] * WIDTH) for name in norms},
        **{f"model.layers.0.{name}_proj.weight": zeros for name in matrices},
    }
    model.config |= {
        "vocab_size": size,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192,
        "rope_scaling": None,
    }
    return model.save()
