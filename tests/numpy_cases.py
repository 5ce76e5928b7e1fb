"""What a procedure may do with NumPy: a case for each function, method and keyword. docs/numpy.md is made from it.

`python tests/numpy_cases.py` rewrites that page's table. A case is a function's body, whose last statement is its
result, on the arguments in `SHAPES`. `#` starts the kinds of dtype that it is for, if not all: (b)ool, (i)nteger,
(f)loat and (c)omplex.
"""

import ast
import re
import sys
from pathlib import Path

import numpy as np

SHAPES = {"v": (7,), "w": (7,), "u": (3,), "one": (1,), "m": (3, 5), "p": (3, 5), "n": (5, 4), "q": (5, 5)}
SHAPES |= {"t": (2, 3, 5), "long": (67,)}
OTHERS = {
    "ix": np.array([2, 0, -1, 2], np.int16),
    "counts": np.array([1, 4, 4, 0, 2, 1, 4], np.uint8),
    "k": 2,
}
DTYPES = [np.float32, np.int16, np.complex64, np.uint8, np.float64, np.bool_, np.int64, np.float16, np.uint64]
DTYPES += [np.int8, np.complex128, np.int32, np.uint32]
PAGE = Path(__file__).parents[1] / "docs/numpy.md"


def each(form, names):
    return "\n".join(form.format(name) for name in names.split())


CASES = {
    "Views": """
        v[1:5], v[::-1], v[5:1:-2], v[-3:], v[-99:99], m[1:, ::2], m[::-1, -1], t[1, :, 1:4]
        v[k:], v[:k], v[-k:], v[k::-1][:1], m[k], m[:, k], m[:, k : k + 2].sum(), (p + m[k : k + 1]).sum()
        v[::k].sum(), v[:: -k].sum(), v[k:k].sum(), v[9:].sum(), m[k + 1 :].sum(axis=0)
        m[None], m[:, None], t[..., 1], t[0, ..., None], m[...]
        m.T, t.T, v.T, t.mT, m.shape[1], m.ndim, t.size, np.shape(m)[0], np.ndim(t), np.size(t, axis=1), len(m)
        v[0] if m.dtype == np.float32 else v[1]
        t.transpose(1, 2, 0), t.transpose((2, 0, 1)), m.transpose(), np.transpose(t, axes=(0, -1, 1))
        t.swapaxes(0, 2), np.swapaxes(t, 1, -1), np.moveaxis(t, 0, -1), np.moveaxis(t, [0, 1], [2, 0])
        t.reshape(6, 5), t.reshape(-1), n.reshape(5, 2, 2), np.reshape(t, (5, -1), order="C"), m.T.reshape(3, 5)
        m.ravel(), np.ravel(m.T), m[:, 1].ravel(), t.flatten(), m[::2].flatten()
        m.reshape(-1)[3:9] = v[0]; m.ravel()[0] = v[1]; m.flatten()[1] = v[2]; m.T.ravel()[2] = v[3]
        np.expand_dims(m, axis=1), np.expand_dims(v, (0, 2)), m[None].squeeze(), np.squeeze(m[:1, None], axis=1)
        np.atleast_1d(v[0]), np.atleast_2d(v), np.atleast_2d(t)
        np.flip(m), np.flip(t, axis=(0, 2)), np.flipud(m), np.fliplr(m)
        np.broadcast_to(v, (2, 7)), np.broadcast_to(m[:, :1], (2, 3, 4))
        np.lib.stride_tricks.sliding_window_view(v, 3), np.lib.stride_tricks.sliding_window_view(m, (2, 2))
        np.lib.stride_tricks.sliding_window_view(t, 2, axis=1)
        m.diagonal(), np.diagonal(t, offset=1, axis1=1, axis2=2), np.diagonal(m, -1), np.diag(q, k=1)
        m.real, m.imag, np.real(v), np.imag(v)
        m.real[0] = 1; m[1].imag = 2  # c
        np.asarray(m), np.asarray(v, dtype=np.complex128), np.ascontiguousarray(m.T, dtype=None), one.item()
    """,
    "Stores": """
        v[1:] = v[:-1]
        v[:-1] = v[1:]; w[::-1] = w
        q[:] = q.T; m[:, 1:] = m[:, :1]; t[...] = p; n[k:] = 1
        v[1:] += v[:-1]; q *= q.T; m += m[0]
        m[:, k:] -= m[:, :-k]  # ifc
        v[k:k] = 1; m[0] = [1, 0, 1, 0, 1]; m.fill(v[0]); np.fill_diagonal(q, 1)
        a = v; a += w; b = m[1]; b *= m[0]
        v, w = w, v; v[0] = w[1]
        np.add(v, w, out=v); np.multiply(m, p, m); np.sum(t, axis=0, out=p, dtype=t.dtype)
    """,
    "Elements": f"""
        {each("m {} p[0]", "+ - * / == !=")}
        {each("m {} p[:, :1]  # bif", "< <= > >= // %")}
        {each("v {} w  # bi", "& | ^ << >>")}
        -v, +v, abs(v)
        ~v
        v + 1, 2 * v, v - 0.5, v * k, v[0] + w, v * np.float32(2), v + [1, 2, 3, 4, 5, 6, 7], m * 1j
        v**2, v**3  # bif
        v**k, (v > 0).astype(np.int64) ** k  # if
        abs(v) ** 0.5, (abs(v) + 1.0) ** -2, abs(v) ** 1.5, 2.0**w  # bif
        v**2, v**-1  # c
        (v[:0] + w[:0]).sum(), (m[:0] * p[0]).sum(axis=0), one + v
        {each("np.{}(m, p[0])", "add subtract multiply divide equal not_equal")}
        {each("np.{}(m, p[0])  # bif", "less less_equal greater greater_equal floor_divide remainder fmod")}
        {each("np.{}(v, w)  # bif", "maximum minimum fmax fmin logical_and logical_or logical_xor")}
        {each("np.{}(v, w)  # bif", "copysign hypot arctan2 logaddexp heaviside")}
        {each("np.{}(v, w)  # bi", "bitwise_and bitwise_or bitwise_xor left_shift right_shift")}
        np.power(abs(v), counts)  # bif
        {each("np.{}(v)", "negative positive absolute square conjugate isnan isinf isfinite exp log sqrt")}
        np.reciprocal(v)  # fc
        np.invert(v)  # bi
        {each("np.{}(v)  # bif", "sign fabs rint floor ceil trunc signbit logical_not cbrt")}
        {each("np.{}(v)  # bif", "exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh")}
        {each("np.{}(v)  # bif", "arcsin arccos arctan arcsinh arccosh arctanh deg2rad rad2deg radians degrees")}
        np.add(v, w, dtype=np.complex128), np.angle(v), v.conj(), v.conjugate()
        v.astype(np.complex64), m.astype(m.dtype, copy=False), v.astype(bool)
        abs(v).astype(np.uint8), np.astype(v, np.float16), v.astype(np.int32)  # bif
        np.where(v != 0, v, w), np.where(m == p, 1, 0.5), np.where(k > 1, m, p[0])
        np.clip(v, 1, 3), v.clip(w, None), np.clip(v, a_min=None, a_max=k), v.clip(min=0, max=300)  # if
        np.round(v), v.round(decimals=1), np.around(v, decimals=-1)  # ifc
        np.diff(v), np.diff(m, n=2, axis=0)
        np.diff(v, prepend=v[0]), np.diff(m, axis=0, prepend=0, append=p[:2]), np.diff(v, 0, append=1)
        np.nan_to_num(v), np.nan_to_num(m[0, 0]), np.nan_to_num(m / (m * 0), nan=-1, posinf=k, neginf=-9.5)  # bif
        np.nan_to_num(v / (w * 0))  # f
    """,
    "Reductions": f"""
        {each("t.{0}(), np.{0}(t, axis=1), t.{0}((0, 2), keepdims=True), one.{0}()", "sum mean var std")}
        {each("m.{0}(), np.{0}(t, axis=-1), t.{0}((0, 1), keepdims=True), one.{0}()  # bif", "max min any all")}
        u.prod(), np.prod(m, axis=0, keepdims=True), np.prod(u, dtype=complex, initial=2), v[:0].prod()
        long.sum(), long.mean(), long[k:].sum(), v[:0].sum(), m[:0].sum(axis=0), v.sum(dtype=complex, initial=1)
        v.sum(dtype=np.int8), v.mean(dtype=np.float32)  # bi
        np.amax(m, axis=0, keepdims=True, initial=1), np.amin(v[:0], axis=0, keepdims=True, initial=1)  # bif
        v.max(initial=1), v.min(initial=0), v[k:].max()  # bif
        v[:0].max()  # bif
        v[k:k].argmin()  # bif
        np.var(m, ddof=1, dtype=None), m.std(axis=0, ddof=k, dtype=None)
        {each("m.{0}(), np.{0}(t, axis=1), m.{0}(-1, keepdims=True), v[k:].{0}()  # bif", "argmax argmin")}
        {each("u.{0}(), np.{0}(m, axis=0), m[:, :2].{0}(dtype=complex)", "cumsum cumprod")}
        np.ptp(m), np.ptp(m, axis=0, keepdims=True)  # if
        np.median(v), np.median(n, axis=1), np.median(t, 0, keepdims=True)  # bif
        np.median(m, keepdims=True), np.median(one), np.median(np.where(m > 1, np.nan, m), axis=0)  # bif
        np.cov(m), np.cov(m, rowvar=False, bias=True), np.cov(v, ddof=2)
        np.count_nonzero(v), np.count_nonzero(m, axis=1, keepdims=True)
        q.trace(), np.trace(t, offset=1, axis1=1, axis2=2)
        np.linalg.norm(m), np.linalg.norm(m, axis=1, keepdims=True), np.linalg.norm(m, ord="fro")
        np.linalg.norm(v, 1), np.linalg.norm(m, np.inf, 0), np.linalg.norm(v, 2)
        np.add.reduce(m), np.multiply.reduce(u, axis=0, dtype=None, keepdims=True, initial=1)
        np.maximum.reduce(m, 1), np.minimum.accumulate(m, axis=1, dtype=None), np.logical_xor.reduce(v)  # bif
        np.bitwise_xor.reduce(v), np.bitwise_and.reduce(m), np.bitwise_or.accumulate(v)  # bi
        sum(m), sum([v, w]), max(v), min(w), any(v), all(v)  # f
    """,
    "Products": """
        m @ n, v @ w, u @ m, m @ n[:, 0], t @ n, t @ t.mT, long @ long
        m[:, :0] @ n[:0], m[:, :k] @ n[:k], np.matmul(one[None], one)
        m @ m
        np.dot(m, n), v.dot(w), np.dot(t, n), np.dot(v, v[0]), np.inner(m, p), np.vdot(m, p)
        np.outer(v, u), np.outer(m[:, 1], m), np.add.outer(u, m), np.multiply.outer(v, w)
        np.tensordot(t, m), np.tensordot(m, n, axes=1), np.tensordot(t, n, ([2], [0])), np.tensordot(u, u, 0)
        np.einsum("ij,jk->ik", m, n), np.einsum("ij,ij", m, p), np.einsum("...j,jk", t, n, optimize=True)
        np.einsum("ii", q), np.einsum("ii->i", q), np.einsum("ij->ji", m), np.einsum("i,ij,ij->j", u, m, p)
        np.convolve(v, u), np.convolve(u, v, mode="same"), np.convolve(v, u[:2], "same"), np.convolve(v, u, "valid")
        np.correlate(v, u), np.correlate(u, v, mode="full"), np.correlate(v[:4], w, "same")
    """,
    "Subscripts by data": """
        v[ix], m[ix], m[:, ix], m[ix, ix], t[:, ix, 1], t[0, :, ix], m[ix[:, None], ix], v[[0, k]]
        v[ix] = w[:4]; m[:, ix] = p[:, :1]; q[[0, k]] = q[[k, 0]]; w[ix] += v[0]
        v[counts + 3]
        v[v != w[0]] = 0; m[m == p] = p[0, 0]; n[n[:, 0] != 0] = n[0]
        v[w != 0] += w[w != 0]; m[p != 0] = p[p != 0]
        v[v != 0].sum(), m[m != p].size, len(v[w != 0]), (v[w != 0] * 2).sum(), m[u != 0].sum(axis=0)
        a = v[w != 0]; v[:] = 1; a.sum()
        v[v >= v[0]].max(), m[m >= m[0, 0]].mean()  # bif
        v.take(ix), np.take(m, ix, axis=1), np.take(m, k), np.take_along_axis(m, ix[None], axis=1)
        np.add.at(v, ix, w[:4]); np.add.at(m, ix, p[0]); np.multiply.at(q, (ix, ix), v[0])
        np.maximum.at(v, counts, w)  # bif
        np.bincount(counts, minlength=6), np.bincount(counts, weights=v, minlength=5)  # bif
        np.histogram(m, bins=4, range=(-2, 3))[0], np.histogram(v, [0, 1, 4], weights=w)[0]  # if
        np.searchsorted(np.array([-1, 0, 0, 3]), m), np.arange(4).searchsorted(v, side="right")  # if
    """,
    "Sorting": """
        np.sort(long), np.sort(m, axis=0), np.sort(one)  # bif
        np.sort(t, axis=None, kind="stable"), np.sort(np.where(v > 0, np.nan, v))  # bif
        np.argsort(counts, kind="stable"), np.argsort(t, axis=1, kind="stable")  # bif
    """,
    "Making arrays": """
        np.zeros(3, dtype=None), np.ones((2, 3), dtype=np.int8), np.full((2, 2), v[0], dtype=None), np.full((2, 3), u)
        a = np.empty((2, 7), dtype=v.dtype); a[0], a[1] = v, w; b = np.ndarray(7, dtype=v.dtype); b[:] = v; a, b
        np.zeros_like(m, dtype=int, shape=4), np.ones_like(m, dtype=None, shape=None), np.zeros_like(m.T)
        a = np.empty_like(v, dtype=None, shape=None); a[:] = w; a, np.full_like(m, k, dtype=None, shape=(2, 2))
        np.array([v, w]), np.array([[v[0], 1], [0, w[1]]], dtype=v.dtype), m.T.copy(order="C"), np.copy(m, order="K")
        np.arange(k, k + 4)[:4].sum(), np.arange(k * 3, 0, -2, dtype=np.int8), np.arange(5000).sum()
        np.linspace(v[0], 9, num=5), np.linspace(0, k, 4, endpoint=False, dtype=np.float32)  # bif
        np.eye(k + 1, M=4, k=1, dtype=v.dtype), np.identity(k, dtype=int), np.diag(u), np.diag(u, -1)
        np.triu(m), np.triu(t, k=k), np.tril(m, k=-1), np.tril(u)
        np.pad(v, 2), np.pad(m, ((1, 0), (0, 2)), constant_values=1), np.pad(t, (0, 1), mode="edge")
        np.pad(m, 2, "reflect"), np.pad(m, 3, "symmetric"), np.pad(v, (3, 1), "wrap")
        np.roll(v, 2), np.roll(m, -k, axis=1), np.roll(m, 4), np.roll(t, (1, 7), (1, 2))
        np.concatenate([v, u, v[:0]]), np.concatenate((m, p), axis=1, dtype=complex), np.concatenate([m, u], None)
        np.stack([v, w]), np.stack((m, p), axis=-1, dtype=None), np.append(v, u), np.append(m, p, axis=0)
        np.vstack([m, n[:, 0]]), np.hstack((v, u)), np.hstack([m, p]), np.column_stack([u, m])
        np.tile(u, 2), np.tile(m, (2, 1, 2)), np.repeat(u, 2), m.repeat(3, axis=0)
        np.meshgrid(u, v)[0], np.meshgrid(u, v, indexing="ij")[1]
    """,
    "`math`": f"""
        {each("math.{}(v[0] / 16)  # if", "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp exp2 expm1")}
        {each("math.{}(v[0] / 16)  # if", "log1p cbrt degrees radians erf floor ceil trunc isnan isinf isfinite")}
        {each("math.{}(abs(v[0]) + 1)  # if", "log log2 log10 acosh sqrt")}
        {each("math.{}(abs(v[0]) + 1, abs(w[0]) + 2)  # if", "log pow atan2 hypot copysign fmod")}
        math.log(float(v[0]) * 0)  # f
    """,
}
LINES = [line.strip() for cases in CASES.values() for line in cases.splitlines() if line.strip()]


def arguments_of(case):
    names = {node.id for node in ast.walk(ast.parse(case)) if isinstance(node, ast.Name)}
    return [name for name in SHAPES | OTHERS if name in names] or ["k"]


def source_of(case):
    *first, last = ast.parse(case).body
    gives = isinstance(last, ast.Expr) and not re.match(r"np\.\w+\.at|np.fill|.*out=", ast.unparse(last))
    lines = [*map(ast.unparse, first), "return " * gives + ast.unparse(last)]
    head = f"import math\nimport numpy as np\n\ndef case({', '.join(arguments_of(case))}):\n"
    return head + "".join(f"    {line}\n" for line in lines)


def dtypes_of(case):
    kinds = case.partition("# ")[2].replace("i", "iu") or "biufc"
    return [dtype for dtype in DTYPES if np.dtype(dtype).kind in kinds]


def example_of(case, dtype, rng):
    def drawn(shape):
        values = rng.integers(-5 * (np.dtype(dtype).kind != "u"), 6, (2, *shape)) * (rng.random(shape) < 0.85)
        if np.dtype(dtype).kind not in "fc":
            return (values[0] & 1 if dtype is np.bool_ else values[0]).astype(dtype)
        values = values * rng.choice([1, 0.5, 0.3173], shape)
        return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)

    return {name: drawn(SHAPES[name]) if name in SHAPES else OTHERS[name] for name in arguments_of(case)}


def uses(lines):
    """The keywords that the cases give each name. A method or an attribute starts with a dot."""
    found = {}
    for tree in map(ast.parse, map(str.strip, lines)):
        keywords = {node.func: node.keywords for node in ast.walk(tree) if isinstance(node, ast.Call)}
        inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
            name = ast.unparse(node)
            if not re.fullmatch(r"(np|math)[\w.]*", name):
                name = f".{node.attr}"
            elif node in inner or node not in keywords:
                continue
            elif isinstance(getattr(np, name.split(".")[1], None), np.ufunc) and name.count(".") == 2:
                name = f"UFUNC.{node.attr}"
            found.setdefault(name, set()).update(each.arg for each in keywords.get(node, ()))
    return found


def page_table():
    """Each name once, in the first section that calls it with data, with the keywords that any case gives it."""
    everywhere, rows, seen = uses(LINES), [], {"np.float32"}
    sections = {title: uses(cases.splitlines()) for title, cases in CASES.items()}
    for title in sorted(
        CASES, key=lambda title: (title != "Reductions", title in ("Stores", "Subscripts by data"))
    ):
        names = {name: everywhere[name] for name in sections[title].keys() - seen}
        sections[title], seen = names, seen | names.keys()
    for title, names in sections.items():
        bare = {}
        for name in names:
            key = name.removeprefix("np.").removeprefix("math.").lstrip(".")
            bare[key] = bare.get(key, set()) | names[name] - {"out"}
        texts = [
            "`"
            + "." * (f".{key}" in everywhere)
            + key
            + (f"({', '.join(sorted(bare[key]))})" if bare[key] else "")
            + "`"
            + "†" * (f".{key}" in everywhere and f"np.{key}" not in everywhere)
            for key in sorted(bare, key=str.lower)
        ]
        rows.append(f"| {title} | {', '.join(texts)} |\n")
    return "| | Functions, methods and attributes |\n|---|---|\n" + "".join(rows)


def with_table(page):
    return re.sub(r"\| \| Functions, methods.*\n(\|.*\n)*", lambda _: page_table(), page)


if __name__ == "__main__":
    sys.exit(not PAGE.write_text(with_table(PAGE.read_text())))
