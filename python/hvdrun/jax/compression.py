"""Gradient compression for JAX arrays."""

from typing import Any

import jax.numpy as jnp

from hvdrun.common.compression import Compressor, NoneCompressor


class FP16Compressor(Compressor):
    """Sends floating-point arrays as float16."""

    @staticmethod
    def compress(tensor: Any) -> tuple[Any, Any]:
        return _narrowed(tensor, jnp.float16)

    @staticmethod
    def decompress(tensor: Any, ctx: Any) -> Any:
        return tensor.astype(ctx)


class BF16Compressor(FP16Compressor):
    """Sends floating-point arrays as bfloat16, which has the range of float32."""

    @staticmethod
    def compress(tensor: Any) -> tuple[Any, Any]:
        # float16 would lose digits, and take as many bytes.
        return _narrowed(tensor, jnp.float16 if tensor.dtype == jnp.float16 else jnp.bfloat16)


def _narrowed(tensor: Any, dtype: Any) -> tuple[Any, Any]:
    is_floating = jnp.issubdtype(tensor.dtype, jnp.floating)
    return tensor.astype(dtype) if is_floating else tensor, tensor.dtype


class Compression:
    none = NoneCompressor
    fp16 = FP16Compressor
    bf16 = BF16Compressor
