"""A small GPT that predicts the next character."""

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.query_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()
        self.key_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()
        # Spotter watches the outputs of modules, so this one puts the attention logits into the report.
        self.logits = nn.Identity()
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        query, key, value = (
            layer(x).view(batch, length, self.heads, -1).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        logits = self.query_norm(query) * query.shape[-1] ** -0.5 @ self.key_norm(key).mT
        causal_mask = logits.new_full((length, length), -torch.inf).triu(1)
        mixed = self.logits(logits + causal_mask).softmax(-1) @ value
        result: Tensor = self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return result


class Block(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads, qk_norm)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        result: Tensor = x + self.mlp(self.mlp_norm(x))
        return result


class GPT(nn.Module):
    def __init__(self, characters: int, context: int, qk_norm: bool, width: int = 64, layers: int = 2) -> None:
        super().__init__()
        self.characters = nn.Embedding(characters, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, width // 32, qk_norm) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, characters)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def forward(self, text: Tensor) -> Tensor:
        """From (batch, length) character numbers to (batch, length, characters) scores of the next one."""
        x = self.characters(text) + self.positions(torch.arange(text.shape[1], device=text.device))
        scores: Tensor = self.head(self.norm(self.blocks(x)))
        return scores

    @torch.no_grad()
    def write(self, text: Tensor, length: int) -> Tensor:
        """Draws the characters that follow a text, one at a time."""
        for _ in range(length):
            scores = self(text[None, -self.positions.num_embeddings :])[0, -1]
            text = torch.cat([text, scores.float().nan_to_num().softmax(-1).multinomial(1)])
        return text[-length:]
