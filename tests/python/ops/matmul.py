import numpy as np
import tensorflow as tf

from optable import COMPLEX, FLOAT32, FLOATS, INDICES, SUMS, T, bad, row, tensor

TYPES = FLOATS + INDICES + COMPLEX


def product(op, dtypes=FLOAT32, **arguments):
    return row(op, dtypes, compare=SUMS, **arguments)


def einsum(equation, *shapes, dtypes=FLOAT32):
    return product("Einsum", dtypes, inputs=[tensor(*shape) for shape in shapes], equation=equation)


ROWS = [
    product("MatMul", TYPES, a=tensor(37, 20), b=tensor(20, 12)),
    product("MatMul", a=tensor(19, 70), b=tensor(19, 9), transpose_a=True),
    product("MatMul", FLOAT32 + COMPLEX, a=tensor(9, 24), b=tensor(13, 24), transpose_b=True),
    product("MatMul", FLOATS, a=tensor(1, 300), b=tensor(300, 20)),
    product("MatMul", a=tensor(33, 128), b=tensor(128, 1)),
    product("MatMul", TYPES, a=tensor(3, 68), b=tensor(68, 72)),
    product("MatMul", a=tensor(1, 100), b=tensor(47, 100), transpose_b=True),
    product("MatMul", a=tensor(1, 40), b=tensor(20, 40), transpose_b=True),
    product("MatMul", a=tensor(33, 1), b=tensor(1, 12)),
    product("MatMul", a=tensor(3, 0), b=tensor(0, 4)),
    product("MatMul", a=tensor(0, 3), b=tensor(3, 4)),
    bad("MatMul", a=tensor(2, 3), b=tensor(2, 3)),
    bad("MatMul", a=tensor(3), b=tensor(3, 2)),
    bad("MatMul", a=tensor(1, 2, 3), b=tensor(1, 3, 2)),
    product("BatchMatMul", x=tensor(2, 3, 9, 5), y=tensor(2, 3, 5, 7)),
    bad("BatchMatMul", x=tensor(2, 9, 5), y=tensor(1, 5, 7)),
    product(
        "BatchMatMulV2", TYPES, x=tensor(2, 1, 5, 9), y=tensor(3, 7, 5), adj_x=True, adj_y=True
    ),
    product("BatchMatMulV2", x=tensor(4, 9, 5), y=tensor(1, 1, 5, 7)),
    product("BatchMatMulV2", x=tensor(50, 3, 3), y=tensor(50, 3, 3)),
    product("BatchMatMulV2", x=tensor(0, 3, 3), y=tensor(1, 3, 3)),
    bad("BatchMatMulV2", x=tensor(2, 9, 5), y=tensor(3, 5, 7)),
    bad("BatchMatMulV2", x=tensor(5), y=tensor(5, 7)),
    product("BatchMatMulV3", x=tensor(2, 9, 5), y=tensor(2, 5, 7), Tout=T),
    product("BatchMatMulV3", (tf.int8,), x=tensor(2, 3, 80), y=tensor(80, 64), Tout=tf.int32),
    product("BatchMatMulV3", (tf.int8,), x=tensor(2, 9, 50), y=tensor(2, 50, 7), Tout=tf.int32),
    product(
        "BatchMatMulV3",
        (tf.int16, tf.int64),
        x=tensor(2, 9, 5),
        y=tensor(2, 5, 7),
        Tout=T,
        reference=lambda x, y, Tout: np.matmul(x, y),
    ),
    einsum("abc,cde->abde", (2, 9, 12), (12, 3, 4), dtypes=TYPES),
    einsum("abc,cde->abde", (2, 2, 70), (70, 5, 12)),
    einsum("abcd,cde->abe", (1, 2, 6, 12), (6, 12, 60)),
    einsum("abcd,ced->abe", (1, 1, 7, 10), (7, 60, 10)),
    einsum("bhqk,bkhd->bqhd", (2, 3, 1, 130), (2, 130, 3, 32)),
    einsum("aecd,abcd->acbe", (2, 7, 3, 4), (2, 9, 3, 4)),
    einsum("abcd,abe->ecd", (2, 9, 3, 4), (2, 9, 5)),
    einsum("...ij,...jk->...ik", (2, 1, 9, 5), (3, 5, 7)),
    einsum("i...j,jk->k...", (3, 2, 4, 5), (5, 6)),
    einsum("ii,i->i", (5, 5), (5,)),
    einsum("i,j->ij", (5,), (4,)),
    einsum(",->", (), ()),
    einsum("ij,jk->ik", (3, 0), (0, 2)),
    einsum("iji->j", (4, 3, 4), dtypes=FLOAT32 + COMPLEX),
    einsum("ijk->kij", (2, 3, 4)),
    einsum("ij->iji", (3, 2)),
    bad("Einsum", inputs=[tensor(2, 3), tensor(4, 2)], equation="ij,jk->ik"),
    bad("Einsum", inputs=[tensor(2, 3), tensor(1, 2)], equation="ij,jk->ik"),
    bad("Einsum", inputs=[tensor(2, 3)], equation="ij,jk->ik"),
    bad("Einsum", inputs=[tensor(2, 3)], equation="ijk->i"),
    bad("Einsum", inputs=[tensor(2, 3)], equation="...j->j"),
    bad("Einsum", inputs=[tensor(2, 3)], equation="ij"),
    bad("Einsum", inputs=[tensor(2, 3)], equation="ij->k", raises=tf.errors.InvalidArgumentError),
]
