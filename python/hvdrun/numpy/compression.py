"""Compression of NumPy arrays."""

from typing import Any

import numpy as np

from hvdrun.common.compression import Compressor, NoneCompressor


class FP16Compressor(Compressor):
    """Sends floating-point arrays as float16."""

    @staticmethod
    def compress(tensor: Any) -> tuple[Any, Any]:
        array = np.asarray(tensor)
        return (array.astype(np.float16) if array.dtype.kind == "f" else array), array.dtype

    @staticmethod
    def decompress(tensor: Any, ctx: Any) -> Any:
        return tensor.astype(ctx, copy=False)


class BF16Compressor(FP16Compressor):
    """Sends wider floating-point arrays as bfloat16, which has the range of float32."""

    @staticmethod
    def compress(tensor: Any) -> tuple[Any, Any]:
        try:
            import ml_dtypes
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "Compression.bf16 needs a bfloat16 type for NumPy: pip install ml_dtypes"
            ) from error
        array = np.asarray(tensor)
        shrinks = array.dtype.kind == "f" and array.itemsize > 2
        return (array.astype(ml_dtypes.bfloat16) if shrinks else array), array.dtype


class Compression:
    none = NoneCompressor
    fp16 = FP16Compressor
    bf16 = BF16Compressor
