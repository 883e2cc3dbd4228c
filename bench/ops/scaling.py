"""How each op's inputs grow. Every op of the table is element-wise, in SHAPES, or in UNTIMED.

A pattern has a word for each input, and `|` separates patterns that the seed chooses between. Each
character of a word is a size, and `-` is a scalar:

    r c          a matrix's rows and columns; e is their product, and h is half of c, rounded up
    N C H W      images; L is H * W, and D Y X is a volume of about that size
    K            9 * C, for 3x3 patches
    b m k n      a batch of products [m, k] by [k, n]; M I J is one such product
    s            the side of a square
    q a i u      a twentieth of e; a batch of a small matrices of side i; a quarter of n
    1 to 9       themselves

After the sizes, `<c` asks for integers below c, `!c` for such integers that are distinct along the
last dimension, and `^` for numbers that ascend along it.
"""

from __future__ import annotations

ELEMENTWISE = ["rc", "rc c", "rc r1", "r1 c", "NCHW C11"]

_OPS_BY_PATTERN = {
    "rc": """zeros ones full arange eye linspace logspace rand randn randint randperm exponential
        bernoulli fixed_bernoulli multinomial multinomial_with_replacement dropout
        reshape transpose slice select split chunk windows repeat tile repeat_interleave
        flip roll rot90 tril triu nonzero
        sum prod mean var std var_mean std_mean amax amin argmax argmin all any max min nansum
        nanmean count_nonzero logsumexp norm power_norm softmax log_softmax normalize
        cumprod cummax cummin sort argsort topk kthvalue median quantile diff histc""",
    "rc|e": "cumsum",
    "rc rc": """stack normal cosine_similarity mse_loss l1_loss huber_loss kl_div
        binary_cross_entropy binary_cross_entropy_with_logits""",
    "rc rh|NCHW NCHW": "cat",
    "e4": "unbind",
    "r2c": "glu",
    "r1 rc|c rc": "expand",
    "r1 c": "broadcast_tensors",
    "r c 1": "meshgrid",
    "ss": "trace",
    "s": "diag",
    "bmm": "diagonal",
    "bm": "update_diagonal",
    "rc r<3": "repeat_each",
    "ss s<s": "index_select",
    "rc h!c rh": "index_copy",
    "rc r<r rc|9c r<9 rc": "index_add index_reduce",
    "rc h<c": "index_fill",
    "rc rc<c": "gather take_along_dim",
    "rc rh!c rh": "scatter",
    "rc rc<r rc|9 e<9 e|e e<e e": "scatter_add scatter_reduce",
    "r<r rc|r<9 9c": "embedding",
    "e<3": "one_hot",
    "rc rc|rc c": "masked_fill masked_select",
    "rc rc e": "masked_scatter",
    "rc e<r e<c": "index",
    "rc e<r e<c e": "index_put",
    "rc^ rc": "searchsorted",
    "rc c^": "bucketize",
    "rc c c": "layer_norm",
    "rc c": "rms_norm mv",
    "rc r<c": "cross_entropy nll_loss",
    "NCL": """dropout1d max_pool_1d avg_pool_1d adaptive_avg_pool_1d adaptive_max_pool_1d""",
    "NCHW": """permute movedim pad pixel_shuffle pixel_unshuffle dropout2d im2col interpolate
        max_pool_2d avg_pool_2d adaptive_avg_pool_2d adaptive_max_pool_2d""",
    "NCDYX": """dropout3d max_pool_3d avg_pool_3d adaptive_avg_pool_3d adaptive_max_pool_3d""",
    "NHWC": "tf_max_pool_2d tf_avg_pool_2d",
    "NCL NCL!L": "max_unpool_1d",
    "NCHW C": "prelu",
    "NCHW C C": "batch_norm group_norm instance_norm",
    "NKL 11HW": "col2im",
    "NCL CC3": "conv1d conv_transpose1d",
    "NCHW CC33|NCHW C133|NCHW C433": "conv2d",
    "NCHW CC22": "conv_transpose2d",
    "NCDYX CC222": "conv3d conv_transpose3d",
    "MI IJ|bmk bkn|e33 e33": "matmul",
    "MI IJ": "mm",
    "MI JI J": "linear",
    "J MI IJ": "addmm",
    "M4I 4IJ": "tensordot",
    "bmk bkn": "bmm",
    "b1n bmk bkn": "baddbmm",
    "bmk bnk": "einsum",
    "b2mk b2mk b2mk": "scaled_dot_product_attention",
    "e<c": "bincount unique",
    "q3 q3": "cross",
    "Mk Jk|M3 J3": "cdist",
    "NCHW NHW2": "grid_sample",
    "N23 NCHW": "affine_grid",
    "nbk bu<k": "ctc_loss",
    "q33|aii|II": "inv det slogdet cholesky eigh",
    "q33 q31|aii aik|II IJ": "solve solve_triangular",
    "q32|aki|MI": "qr svd pinv",
    "q32 q31|aki ak2|MI M4": "lstsq",
    "r rc c": "addmv",
    "e e": "dot",
    "r c": "outer",
}
SHAPES = {op: shapes for shapes, ops in _OPS_BY_PATTERN.items() for op in ops.split()}

# Their results are made contiguous on both sides, since a view alone is no work.
_VIEWS = """expand permute transpose slice select split chunk unbind movedim windows
    broadcast_tensors diagonal meshgrid"""
VIEWS = set(_VIEWS.split())

_UNTIMED_BY_REASON = {
    "a part of another op, which is timed": """window_max unpool extend normalize_batch
        binary_surprise safe_softmax attend attend_backward copy with_layout update_slice
        update_region update_windows ranked_indices running_best_indices sum_of_slices
        lu_factor lu_solve lu_determinant lu_log_determinant triangular_solve cholesky_factor
        qr_factor eigh_factor svd_factor pseudo_inverse""",
    "it runs the kernel of full, index_put or rand": "fill_ full_like index_put_ uniform_",
    "a class that is made of timed ops": "Normal MultivariateNormal Uniform Bernoulli Categorical",
    "it moves no element": "stop_gradient unflatten empty",
    "its two-dimensional form is timed": """tf_max_pool_1d tf_max_pool_3d tf_avg_pool_1d
        tf_avg_pool_3d""",
    "it flattens its input and does as its one-dimensional form": "max_unpool_2d max_unpool_3d",
    "PyTorch has no such op; the training suites time it": "sgd_update adam_update clip_factor",
    "PyTorch has no such format": """quantized_linear quantized_matmul quantized_embedding
        dequantize quantize_groups""",
}
UNTIMED = {op: reason for reason, ops in _UNTIMED_BY_REASON.items() for op in ops.split()}
# Users call no primitive. Every timed op is made of them.
PRIMITIVE_PREFIX = "prim."
