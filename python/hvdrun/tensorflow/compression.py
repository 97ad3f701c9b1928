"""Gradient compression for TensorFlow tensors."""

from typing import Any

import tensorflow as tf

from hvdrun.common.compression import Compressor, NoneCompressor


class FP16Compressor(Compressor):
    """Sends floating-point tensors as float16."""

    @staticmethod
    def compress(tensor: Any) -> tuple[Any, Any]:
        return tf.cast(tensor, tf.float16) if tensor.dtype.is_floating else tensor, tensor.dtype

    @staticmethod
    def decompress(tensor: Any, ctx: Any) -> Any:
        return tf.cast(tensor, ctx) if ctx.is_floating else tensor


class BF16Compressor(FP16Compressor):
    """Sends floating-point tensors as bfloat16, which has the range of float32."""

    @staticmethod
    def compress(tensor: Any) -> tuple[Any, Any]:
        is_wider = tensor.dtype.is_floating and tensor.dtype.size > 2
        return tf.cast(tensor, tf.bfloat16) if is_wider else tensor, tensor.dtype


class Compression:
    none = NoneCompressor
    fp16 = FP16Compressor
    bf16 = BF16Compressor
