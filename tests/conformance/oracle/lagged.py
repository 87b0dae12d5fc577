"""A target and three drafters that feel a wrong reading, for the tests of `check --probe`.

The other drafters learn three answers by heart. These work on any prompt: the target continues
with a fixed permutation of the token LAG places back, which a drafter can only find through its
taps and its rotary positions. Each of the target's layers outweighs the stream before it, so a
neighbouring boundary spells that token differently. It needs only torch and safetensors.
"""

from collections.abc import Callable, Iterable

import torch
from common import MASK_ID, Json, Suite, as_bfloat16
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention, silu

VOCABULARY, WIDTH, HEADS, HEAD_WIDTH, DEPTH = 64, 32, 2, 16, 6
ROTARY_BASE = 500.0
TEXTS, PROMPT, LENGTH, LAG = 256, 16, 64, 6
DRAFTS = 3
LAYER_GAIN = 1.5

STACK: Json = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 2 * WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": HEADS,
    "head_dim": HEAD_WIDTH,
    "hidden_act": "silu",
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-6,
    "rope_theta": ROTARY_BASE,
    "model_type": "qwen3",
}


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def norm(width: int = WIDTH) -> nn.RMSNorm:
    return nn.RMSNorm(width, eps=STACK["rms_norm_eps"])


def split_heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, HEAD_WIDTH)).transpose(1, 2)


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    angles = positions[:, None] * ROTARY_BASE ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    (a, b), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


class Attention(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = (linear(inputs, WIDTH) for _ in range(3))
        self.o_proj = linear(WIDTH, WIDTH)
        self.q_norm, self.k_norm = norm(HEAD_WIDTH), norm(HEAD_WIDTH)

    def forward(self, rows: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """Every row is a key, and the last len(visible) of them are queries too."""
        asking = slice(-len(visible), None)
        queries = rotate(self.q_norm(split_heads(self.q_proj(rows[:, asking]))), positions[asking])
        keys = rotate(self.k_norm(split_heads(self.k_proj(rows))), positions)
        mixed = scaled_dot_product_attention(queries, keys, split_heads(self.v_proj(rows)), visible)
        return self.o_proj(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """Qwen3's. Whoever runs it chooses what the attention reads."""

    def __init__(self, inputs: int = WIDTH) -> None:
        super().__init__()
        self.input_layernorm, self.post_attention_layernorm = norm(), norm()
        self.self_attn = Attention(inputs)
        self.mlp = nn.Module()
        self.mlp.gate_proj, self.mlp.up_proj = (linear(WIDTH, 2 * WIDTH) for _ in range(2))
        self.mlp.down_proj = linear(2 * WIDTH, WIDTH)

    def feed_forward(self, stream: Tensor) -> Tensor:
        normed = self.post_attention_layernorm(stream)
        return self.mlp.down_proj(silu(self.mlp.gate_proj(normed)) * self.mlp.up_proj(normed))

    def forward(self, stream: Tensor, rows: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        stream = stream + self.self_attn(rows, positions, visible)
        return stream + self.feed_forward(stream)

    def run_causally(self, stream: Tensor) -> Tensor:
        positions = torch.arange(stream.shape[1])
        visible = positions[:, None] >= positions
        return self(stream, self.input_layernorm(stream), positions, visible)


class Model(nn.Module):
    def __init__(self, layers: Iterable[Layer]) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(layers)
        self.norm = norm()
        self.lm_head = linear(WIDTH, VOCABULARY)


class Eagle3(Model):
    """With norm_output, and without norm_before_residual."""

    def __init__(self, taps: int) -> None:
        super().__init__([Layer(2 * WIDTH)])
        self.fc = linear(taps * WIDTH, WIDTH)
        self.layers[0].hidden_norm = norm()
        # The tokens beside the states would do as well as the taps, so they are kept faint.
        self.layers[0].input_layernorm.weight.requires_grad_(False).fill_(0.05)

    def forward(self, tokens: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and labels of the chains that leave every row, each fed the true tokens."""
        layer, starts = self.layers[0], torch.arange(LENGTH - DRAFTS - 1)
        states, rows, logits = self.fc(features[:, starts]), [], []
        visible = starts[:, None] >= starts
        for depth in range(DRAFTS):
            embeddings = layer.input_layernorm(self.embed_tokens(tokens[:, starts + depth + 1]))
            rows.append(torch.cat([embeddings, layer.hidden_norm(states)], -1))
            positions = torch.cat([starts + d for d in range(depth + 1)])
            states = self.norm(layer(states, torch.cat(rows, 1), positions, visible))
            logits.append(self.lm_head(states[:, PROMPT:]))
            visible = torch.cat([visible, starts[:, None] == starts], 1)
        return torch.stack(logits, 2), tokens[:, starts[PROMPT:, None] + 2 + torch.arange(DRAFTS)]


class BlockDrafter(Model):
    """A DFlash whose rows see the whole block, or a causal DSpark that drafts from the anchor."""

    def __init__(self, taps: int, markov_rank: int = 0) -> None:
        super().__init__([Layer()])
        self.fc, self.hidden_norm = linear(taps * WIDTH, WIDTH), norm()
        self.is_dspark = markov_rank > 0
        if self.is_dspark:
            self.markov_head = nn.Module()
            self.markov_head.markov_w1 = nn.Embedding(VOCABULARY, markov_rank)
            self.markov_head.markov_w2 = linear(markov_rank, VOCABULARY)

    def forward(self, tokens: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and labels of the blocks at every other anchor."""
        layer, context = self.layers[0], torch.arange(LENGTH)
        anchors = torch.arange(PROMPT + int(torch.randint(2, ())), LENGTH - DRAFTS, 2)
        size = DRAFTS + (not self.is_dspark)
        anchor, offset = anchors.repeat_interleave(size), torch.arange(size).repeat(len(anchors))
        in_block = anchor[:, None] == anchor
        if self.is_dspark:
            in_block &= offset[:, None] >= offset
        stream = self.embed_tokens(torch.where(offset == 0, tokens[:, anchor], MASK_ID))
        rows = torch.cat([self.hidden_norm(self.fc(features)), layer.input_layernorm(stream)], 1)
        visible = torch.cat([context < anchor[:, None], in_block], 1)
        stream = layer(stream, rows, torch.cat([context, anchor + offset]), visible)
        logits = self.lm_head(self.norm(stream)).unflatten(1, (-1, size))[:, :, -DRAFTS:]
        before = anchors[:, None] + torch.arange(DRAFTS)
        if self.is_dspark:
            markov = self.markov_head
            logits = logits + markov.markov_w2(markov.markov_w1(tokens[:, before]))
        return logits, tokens[:, before + 1]


def fit(
    name: str, module: nn.Module, predict: Callable[[Tensor], tuple[Tensor, Tensor]], goal: float
) -> None:
    """`predict` takes the numbers of some texts. Ends when it gets the share `goal` right."""
    optimizer = torch.optim.Adam(module.parameters(), lr=1e-2)
    accuracy = 0.0
    for step in range(4000):
        logits, labels = predict(torch.randint(TEXTS, (8,)))
        optimizer.zero_grad()
        cross_entropy(logits.flatten(0, -2), labels.flatten()).backward()
        optimizer.step()
        accuracy += 0.2 * (float((logits.argmax(-1) == labels).float().mean()) - accuracy)
        if accuracy > goal:
            print(f"{name}: {accuracy:.0%} right after {step + 1} steps")
            return
    raise RuntimeError(f"{name}: only {accuracy:.0%} right")


def make_texts() -> tuple[Tensor, Tensor]:
    """Random prompts with their continuations, and the permutation, which is a single cycle."""
    order = torch.randperm(VOCABULARY)
    successor = order.roll(-1)[order.argsort()]
    tokens = torch.randint(VOCABULARY, (TEXTS, LENGTH))
    for position in range(PROMPT, LENGTH):
        tokens[:, position] = successor[tokens[:, position - LAG]]
    return tokens, successor


def make_target(tokens: Tensor, successor: Tensor) -> tuple[Model, list[Tensor]]:
    """Only its last layer and head are fitted. Also returns the boundaries below that layer."""
    target = Model(Layer() for _ in range(DEPTH))
    with torch.no_grad():
        target.embed_tokens.weight.mul_(0.05)
        boundaries = [target.embed_tokens(tokens)]
        for layer in target.layers[:-1]:
            stream = boundaries[-1]
            layer.self_attn.o_proj.weight.mul_(0.2 * stream.std())
            gain = LAYER_GAIN * stream.std() / layer.feed_forward(stream).std()
            layer.mlp.down_proj.weight.mul_(gain)
            boundaries.append(layer.run_causally(stream))

    def predict(texts: Tensor) -> tuple[Tensor, Tensor]:
        hidden = target.layers[-1].run_causally(boundaries[-1][texts])
        logits = target.lm_head(target.norm(hidden))
        return logits[:, LAG - 1 :], successor[tokens[texts, : 1 - LAG]]

    fit("target", target, predict, 0.995)
    return target, boundaries


def main() -> None:
    given = Suite.from_command_line()
    suite = Suite(given.root / "probe", given.seed)
    tokens, successor = make_texts()
    target, boundaries = make_target(tokens, successor)
    config = STACK | {"architectures": ["Qwen3ForCausalLM"], "num_hidden_layers": DEPTH}
    tensors = {k if "lm_head" in k else f"model.{k}": v for k, v in target.state_dict().items()}
    suite.save("lagged", config | {"tie_word_embeddings": False}, as_bfloat16(tensors))

    def write(name: str, drafter: Model, taps: list[int], config: Json) -> None:
        features = torch.cat([boundaries[tap] for tap in taps], -1)
        fit(name, drafter, lambda texts: drafter(tokens[texts], features[texts]), 0.85)
        config = STACK | {"num_hidden_layers": 1} | config
        suite.save(f"lagged.{name}", config, as_bfloat16(drafter.state_dict()))

    taps = suite.pick([2, 3, 5], [1, 3, 4])
    eagle3 = {"architectures": ["LlamaForCausalLMEagle3"], "norm_output": True}
    write("eagle3", Eagle3(len(taps)), taps, eagle3 | {"eagle_aux_hidden_state_layer_ids": taps})

    taps = suite.pick([2, 4], [1, 3, 5])
    block = {"mask_token_id": MASK_ID, "target_layer_ids": [tap - 1 for tap in taps]}
    dflash = {"architectures": ["DFlashDraftModel"], "block_size": DRAFTS + 1}
    write("dflash", BlockDrafter(len(taps)), taps, block | dflash)
    dspark = {"architectures": ["Qwen3DSparkModel"], "block_size": DRAFTS, "is_causal": True}
    write("dspark", BlockDrafter(len(taps), 4), taps, block | dspark | {"markov_rank": 4})


if __name__ == "__main__":
    main()
