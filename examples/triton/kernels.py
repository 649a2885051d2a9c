"""A matrix product, tuned over two tiles."""

import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"TILE": 64}, num_warps=4, num_stages=3),
    triton.Config({"TILE": 128}, num_warps=4, num_stages=3),
]


@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def matmul(a, b, c, n, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * n + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))
