"""The calls that are timed, for each operator and number of elements.

An elementwise operator, and one that works along a dimension, needs no entry. Any other without one
gets its conformance cases, with N raised to the size.
"""

import math
import random
import re
from collections.abc import Iterator

from .library import INT, INTS, STRING, Operator
from .notation import input_words

# einsum is a function of other operators, but users call it as one.
EINSUM = Operator("einsum", ["operands*"], {"equation": STRING}, ["f16", "bf16", "f32", "f64"])

MOST_SCALED = 1_000_000  # elements, since nothing says how the result of such a case grows

# The range of each input, where the default would leave the function's domain or overflow.
POSITIVE, UNIT, DIVISOR = ":0.01..50", ":-0.99..0.99", ":1..9"
RANGES = {
    **dict.fromkeys(("sqrt", "rsqrt", "log", "log1p", "log2", "log10", "lgamma"), [POSITIVE]),
    **dict.fromkeys(("asin", "acos", "atanh", "erfinv"), [UNIT]),
    **dict.fromkeys(("div", "fmod", "remainder", "floor_divide", "trunc_divide"), ["", DIVISOR]),
    **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift"), ["", ":0..7"]),
    **dict.fromkeys(("prod", "cumprod"), [":0.999..1.001"]),
    "acosh": [":1..50"],
    "pow": [":0.5..4", ":0..3"],
    "binary_cross_entropy": [":0.05..0.95", ":0..1"],
}


class Shapes:
    """Shapes of about `count` elements. Their proportions are drawn, so that none is tuned to."""

    def __init__(self, count: int, generator: random.Random) -> None:
        def near(size: float) -> int:
            return max(2, round(size * generator.uniform(0.7, 1.4)))

        self.count = count
        self.c = near(count**0.45)
        self.b = near(count**0.3)
        self.a = max(2, round(count / self.b / self.c))
        self.cube = f"[{self.a},{self.b},{self.c}]"
        self.rows = self.a * self.b
        self.matrix = f"[{self.rows},{self.c}]"
        self.narrow = f"[{count // 3},3]"

        self.n = 1 if count < 10_000 else 2 if count < 1_000_000 else 8
        self.channels = 4 if count < 10_000 else generator.choice((24, 32, 64))
        self.h = self.w = round(math.sqrt(count / self.n / self.channels) / 4) * 4
        self.images = self.like_images(self.channels, self.h, self.w)
        self.side = round(math.sqrt(count / 3) / 4) * 4
        self.picture = f"[1,3,{self.side},{self.side}]"
        self.signal = f"[{self.n},{self.channels},{self.h * self.w}]"
        edge = max(4, round((self.h * self.w) ** (1 / 3)))
        self.volume = f"[{self.n},{self.channels},{edge},{edge},{edge}]"

        # Products do more work for each element, so they get fewer.
        self.m = near(min(count**0.5, 900))
        self.k = near(min(count**0.5, 900))

    def like_images(self, channels: int, h: int, w: int) -> str:
        return f"[{self.n},{channels},{h},{w}]"

    def axes(self) -> list[tuple[int, int]]:
        return list(enumerate((self.a, self.b, self.c)))


def elementwise(op: Operator, s: Shapes) -> list[str]:
    ranges = RANGES.get(op.name, []) + [""] * len(op.inputs)

    def call(first: str, others: str) -> str:
        return " ".join(
            ("bool" if name == "condition" else "") + (others if i else first) + ranges[i]
            for i, name in enumerate(op.inputs)
        )

    shapes = [(s.cube, s.cube)]
    if len(op.inputs) > 1:
        shapes += [(s.cube, f"[{s.c}]"), (s.cube, f"[{s.a},{s.b},1]"), (s.cube, "[]")]
        shapes += [(s.narrow, "[3]")]
    return [call(*pair) for pair in shapes]


def along_axes(op: Operator, s: Shapes) -> list[str]:
    name = "dim" if "dim" in op.attributes else "dims"
    values = RANGES.get(op.name, [""])[0]
    calls = [f"{s.cube}{values} {name}={axis}" for axis in range(3)]
    calls += [f"{s.narrow}{values} {name}={axis}" for axis in range(2)]
    calls += [f"[{s.count}]{values} {name}=0"]
    return calls + ([f"{s.cube}{values} dims=0,2"] if name == "dims" else [])


def pooling(s: Shapes) -> list[str]:
    return [
        f"{s.images} kernel=2,2 stride=2,2",
        f"{s.images} {{1,1,1,1}} kernel=3,3 stride=2,2",
        f"{s.images} {{1,1,1,1}} kernel=3,3 stride=1,1",
        f"{s.signal} kernel=4 stride=4",
        f"{s.volume} kernel=2,2,2 stride=2,2,2",
    ]


def resizing(s: Shapes) -> list[str]:
    def to(scale: float, side: int) -> str:
        return f"{{{round(side * scale)},{round(side * scale)}}} dims=2,3"

    antialias = "antialias=1 exclude_outside=1 fixed_point=1"
    return [
        f"{s.images} {to(2, s.h)} mode=nearest coordinates=asymmetric",
        f"{s.images} {to(2, s.h)} mode=linear",
        f"{s.images} {to(0.25, s.h)} mode=area",
        f"{s.picture} {to(0.6, s.side)} mode=linear fixed_point=1",
        f"{s.picture} {to(1.3, s.side)} mode=cubic fixed_point=1",
        f"{s.picture} {to(0.4, s.side)} mode=linear {antialias}",
        f"{s.picture} {to(0.4, s.side)} mode=cubic cubic_a=-0.5 {antialias}",
    ]


def products(s: Shapes) -> list[str]:
    m, k, wide = s.m, s.k, round(s.count**0.5)
    tiny = [f"[{s.count // (n * n) + 1},{n},{n}]" for n in (3, 4, 8, 16)]
    return [
        f"[{m},{k}] ![{k},{m}]",
        f"[{wide},{wide}] [{wide}]",
        f"[{wide}] [{wide},{wide}]",
        f"[{s.count}]:-1..1 [{s.count}]:-1..1",
        f"[12,{m // 4},{k // 8}] [12,{k // 8},{m // 4}]",
        f"[{s.count // 3},3] ![3,3]",
        *(f"{batch} {batch}" for batch in tiny),
    ]


def layers(s: Shapes) -> dict[str, list[str]]:
    """On a quarter of the pixels, where there are many."""
    n, c, m, k = s.n, s.channels, s.m, s.k
    h = s.h if s.count < 1_000_000 else s.h // 8 * 2
    x, sizes, pads = s.like_images(c, h, h), f"{{{n},{c},{h},{h}}}", "{1,1,1,1}"
    w = f"![{c},{c},3,3]:-0.2..0.2"
    heads = f"[{n},4,{m // 3},{16 if s.count < 10_000 else 64}]"
    steps, batch, hidden = (4, 2, 16) if s.count < 10_000 else (24, 4 * n, 32 * n)

    def recurrent(kind: str, gates: int) -> str:
        weights = [f"![{gates * hidden},{hidden}]:-0.1..0.1"] * 2 + [f"![{gates * hidden}]"] * 2
        return f"[{steps},{batch},{hidden}] {' '.join(weights)} kind={kind}"

    return {
        "linear": [f"[{rows},{k}] ![{m},{k}] ![{m}]" for rows in (1, 5, m)],
        "convolution": [
            f"{x} {w} ![{c}] {pads}",
            f"{x} {w} - {pads} stride=2,2",
            f"{x} ![{2 * c},{c},1,1] ![{2 * c}]",
            f"{x} ![{c},1,3,3] ![{c}] {pads} groups={c}",
            f"[{n},{c},{h * h}] ![{c},{c},5] ![{c}] {{2,2}}",
        ],
        "conv_transpose": [f"{x} ![{c},{c // 2},4,4] ![{c // 2}] {pads} stride=2,2"],
        "convolution_backward_input": [
            f"{x} {w} {sizes} {pads}",
            f"{s.like_images(c, h // 2, h // 2)} {w} {sizes} {pads} stride=2,2",
        ],
        "convolution_backward_weight": [
            f"{x} {x} {{{c},{c},3,3}} {pads}",
            f"{x} {x} {{{c},1,3,3}} {pads} groups={c}",
        ],
        "scaled_dot_product_attention": [
            f"{heads} {heads} {heads}",
            f"{heads} {heads} {heads} is_causal=1",
        ],
        "masked_scaled_dot_product_attention": [f"{heads} {heads} {heads} [{m // 3},{m // 3}]"],
        "recurrent": [recurrent("lstm", 4), recurrent("gru", 3)],
    }


def indexing(s: Shapes) -> dict[str, list[str]]:
    def pair(count: int) -> str:
        return f"i64[{count}]:0..{s.a - 1} i64[{count}]:0..{s.b - 1}"

    points = f"i64[{s.count // 2}]:0..{s.rows - 1} i64[{s.count // 2}]:0..{s.c - 1} dims=0,1"
    rows = f"[{s.rows},{s.c}] i64[{s.rows}]:0..{s.rows - 1} dims=0"
    return {
        "index": [f"{s.matrix} {points}", f"{s.cube} {pair(s.rows)} dims=0,1"],
        "index_put": [
            f"{s.matrix} [] {points}",
            f"{s.matrix} [{s.count // 2}] {points} accumulate=1",
            f"{s.matrix} {rows} accumulate=1",
        ],
    }


def statistics(s: Shapes) -> dict[str, list[str]]:
    edges = ",".join(str(i - 50) for i in range(100))
    few = max(2, min(s.b, 64))
    return {
        "kthvalue": [f"{s.cube} k={n // 3 + 1} dim={d}" for d, n in s.axes()]
        + [f"[{s.count}] k={s.count // 9}"],
        "quantile": [f"{s.cube} (0.9) dims={d}" for d in range(3)] + [f"[{s.count}] (0.25)"],
        "histc": [f"{s.cube} bins=100", f"{s.cube} bins=32 min=-1 max=1"],
        "bincount": [f"[{s.count}]:0..120", f"[{s.count}]:0..9 f32[{s.count}]"],
        "searchsorted": [f"i8{{{edges}}} {s.cube}:-60..60", f"i8{{-1,0,1}} {s.cube} right=1"],
        "cov": [f"[{few},{s.count // few}]", f"[{few},{s.count // few}] normalize=1"],
    }


def linear_algebra(s: Shapes) -> dict[str, list[str]]:
    side = round(min(s.count**0.5, 1200))
    sizes = [(f"{s.count // (n * n) // 8 + 1},", n) for n in (3, 6, 14, 48) if n * n < s.count]
    sizes += [("", side), ("", side // 3)]

    def squares(kind: str) -> list[str]:
        return [f"[{batch}{n},{n}]{kind}" for batch, n in sizes]

    def systems(kind: str) -> list[str]:
        return [f"[{b}{n},{n}]{kind} [{b}{n},{k}]" for b, n in sizes for k in (1, n)]

    tall = f"[{side * 8},{side // 8 + 1}]"
    return {
        **dict.fromkeys(("inv", "slogdet"), squares(":regular")),
        "det": squares(":regular")[:3],  # larger ones overflow
        "solve": systems(":regular"),
        "solve_triangular": systems(":definite"),
        "cholesky": squares(":definite"),
        "eigh": squares(":-1..1") + [f"[{side},{side}] vectors=0"],
        "qr": [*squares(":definite"), tall],
        "svd": [*squares(":-1..1"), tall, f"{tall} mode=values"],
        "pinv": [*squares(":regular"), tall],
        "lstsq": [*systems(":regular")[::2], f"{tall} [{side * 8},2]"],
        "cdist": [
            *(f"[{side},{m}] [{side},{m}]" for m in (3, 64)),
            f"[{s.count // 16},16] [10,16]",
            f"[{side},16] [{side},16] p=1",
        ],
        "cross": [f"{s.narrow} {s.narrow}"],
    }


def signals(s: Shapes) -> dict[str, list[str]]:
    lengths = [n for n in (16, 101, 400, 1024, 4410, 10007, 1 << 16, 1 << 20) if n <= s.count]
    batches = [(max(1, s.count // n // 2), n) for n in lengths]
    frame = 64 if s.count < 10_000 else 512
    return {
        "fft": [f"[{rows},{n},2]" for rows, n in batches],
        "rfft": [f"[{rows},{n}]" for rows, n in batches],
        "irfft": [f"[{rows},{n // 2 + 1},2] odd={n % 2}" for rows, n in batches],
        "stft": [f"[{s.count}] [{n}]:0..1 hop={n * 2 // 5}" for n in (frame, 400)],
        "istft": [f"[{s.count // frame},{frame // 2 + 1},2] [{frame}]:0.5..1 hop={frame // 4}"],
        "complex_mul": [
            f"[{s.rows},{s.c // 2},2] [{rows}{s.c // 2},2]" for rows in ("", f"{s.rows},")
        ],
    }


def written(s: Shapes) -> dict[str, list[str]]:
    cube, c, images, channels = s.cube, s.c, s.images, f"![{s.channels}]"
    halved = s.like_images(s.channels, s.h // 2, s.w // 2)
    sizes = f"{{{s.n},{s.channels},{s.h},{s.w}}}"
    grid = f"[{s.n},{s.h},{s.w},2]:-1.1..1.1"
    boxes = max(2, s.count // 50 // s.channels // 8)
    regions = f"{images} [{boxes},4]:0..{s.h} i64[{boxes}]:0..{s.n - 1}"
    candidates = round(s.count**0.5)
    m, k = s.m, s.k
    return {
        "copy": [
            cube,
            s.narrow,
            *(f"{cube}:0..100 dtype={d}" for d in ("f32", "f16", "i64", "u8")),
        ],
        "gelu": [cube, f"{cube} approximate=1"],
        "pow": [f"{cube}:0.5..4 {cube}:0..3", f"{cube} (2)", f"{cube}:0.5..4 (3)"],
        "clamp": [f"{cube} (0) (1)", f"{cube} {cube} -"],
        "binary_cross_entropy": [f"{cube}:0.05..0.95 {cube}:0..1"],
        "adam_step": [f"{cube} {cube} {cube} {cube}:0.5..2 (0.01) (1.5) (1)"],
        "matmul": products(s),
        "matmul_integer": [f"[{m},{k}] !i8[{k},{m}]:-60..60"],
        "einsum": [
            f"[{m},{k}] [{m},{k}] equation=ik,jk->ij",
            f"{s.matrix} {s.matrix} equation=ij,ij->i",
            f"[{m}] [{k}] equation=i,j->ij",
            f"[2,{m // 4},4,{k // 8}] [2,{m // 4},4,{k // 8}] equation=bqhd,bkhd->bhqk",
            f"[{s.count // 9},3,3] [{s.count // 9},3] equation=nij,nj->ni",
        ],
        **dict.fromkeys(("max_pool", "max_pool_with_indices", "avg_pool"), pooling(s)),
        "max_pool_backward": [f"{images} {halved} kernel=2,2 stride=2,2"],
        "avg_pool_backward": [f"{halved} {sizes} kernel=2,2 stride=2,2"],
        "layer_norm": [f"{cube} ![{c}] ![{c}]", f"[{s.count // 16},16] ![16] ![16]"],
        "rms_norm": [f"{cube} ![{c}]"],
        "batch_norm": [
            f"{images} {channels} {channels}:0.5..2 {channels} {channels}",
            f"{s.matrix} ![{c}] ![{c}]:0.5..2 ![{c}] ![{c}]",
        ],
        "batch_norm_training": [f"{images} {channels} {channels}", f"{s.matrix} ![{c}] ![{c}]"],
        "batch_norm_backward": [
            f"{images} {images} {channels} {channels} {channels}:0.5..2",
            f"{s.matrix} {s.matrix} ![{c}] ![{c}] ![{c}]:0.5..2",
        ],
        "group_norm": [f"{images} {channels} {channels} groups={n}" for n in (4, s.channels)],
        "group_norm_backward": [
            f"{images} {images} {channels} groups={n}" for n in (4, s.channels)
        ],
        "softmax_backward": [f"{cube} {cube}:0..0.1 dim={d}" for d in range(3)],
        "layer_norm_backward": [f"{cube} {cube} ![{c}]"],
        "overlap_add": [f"{images} kernel=2,2 stride={step},{step}" for step in (1, 2)],
        "topk": [f"{cube} ({min(n, 5)}) dim={d}" for d, n in s.axes()]
        + [f"[{s.count}] (100) dim=0", f"{cube} ({c // 2}) dim=2"],
        "unique": [f"[{min(s.count, 2_000_000)}]:0..{top}" for top in (9, 250)],
        "nonzero": [f"{cube}:0..1", f"[{s.count}]:0..1"],
        "index_select": [f"{cube} i64[{n}]:0..{n - 1} dim={d}" for d, n in s.axes()]
        + [f"[{s.count}] i64[{s.count // 2}]:0..{s.count - 1}"],
        "gather": [f"{cube} i64{cube}:0..{n - 1} dim={d}" for d, n in s.axes()],
        "scatter": [
            f"{cube} i64{cube}:0..{n - 1} {cube} dim={d} reduce={how}"
            for d, n in s.axes()
            for how in ("sum", "amax")
        ]
        + [f"{s.matrix} i64[{s.rows},1]:0..{c - 1} [{s.rows},1] dim=1"],
        "repeat_interleave": [f"[{s.count // 2}]:0..3"],
        "cat": [f"{cube} {cube} dim={d}" for d in range(3)] + [f"{s.narrow} {s.narrow} dim=1"],
        "repeat": [f"{cube} {{2,1,1}}", f"{cube} {{1,1,2}}", f"[{s.count // 3},1] {{1,3}}"],
        **dict.fromkeys(("tril", "triu"), [cube, f"[{candidates},{candidates}] (1)"]),
        "pad": [
            f"{images} {{0,0,1,2,0,0,1,2}} mode={mode}"
            for mode in ("constant", "reflect", "replicate", "circular")
        ],
        "arange": [f"({s.count})"],
        **dict.fromkeys(("rand", "randn"), [f"{{1,0}} {{{s.count}}} dtype=T"]),
        "randint": [f"{{1,0}} {{{s.count}}} high=2 dtype=T"],
        "interpolate": resizing(s),
        "grid_sample": [
            f"{images} {grid} mode={mode}" for mode in ("bilinear", "nearest", "bicubic")
        ],
        "quantize": [f"{cube} (0.02) u8(128)", f"{cube} ![{s.b}]:0.01..0.03 !i8[{s.b}]:0..0"],
        "dequantize": [f"{cube} f32(0.02) (0)", f"{cube} !f32[{s.b}]:0.01..0.03 ![{s.b}]:0..0"],
        "dynamic_quantize": [cube],
        "nms": [f"[1,{candidates},4]:0..99 [1,1,{candidates}]:0..1 (0.5)"],
        "roi_align": [f"{regions} size=7,7 sampling_ratio=2"],
        "roi_pool": [f"{regions} size=7,7"],
        "roi_backward": [f"{regions} [{boxes},{s.channels},7,7] size=7,7 sampling_ratio=2"],
        **layers(s),
        **indexing(s),
        **statistics(s),
        **linear_algebra(s),
        **signals(s),
    }


def scaled(op: Operator, count: int) -> Iterator[str]:
    """The operator's own cases that have an N, with the largest input of about `count` elements."""
    for case in op.cases.split(";"):
        shapes = [sizes.split(",") for sizes in re.findall(r"\[([^\]]*N[^\]]*)\]", case)]
        fixed = [math.prod(int(size) for size in shape if size != "N") for shape in shapes]
        if shapes and min(fixed) > 0:
            n = min((count / f) ** (1 / z.count("N")) for f, z in zip(fixed, shapes, strict=True))
            yield re.sub(r"\bN\b", str(max(2, round(n))), case.strip())


def listed(op: Operator, s: Shapes) -> list[str]:
    if entry := written(s).get(op.name):
        return entry
    if op.elementwise and not any("#" in name for name in op.inputs):
        return elementwise(op, s)
    has_axis = op.attributes.get("dim") == INT or op.attributes.get("dims") == INTS
    if has_axis and len(op.inputs) == 1:
        return along_axes(op, s)
    return []


def cases_of(op: Operator, s: Shapes) -> list[str]:
    return listed(op, s) or list(scaled(op, min(s.count, MOST_SCALED)))


def takes_layout(op: Operator, case: str, layout: str) -> bool:
    """A broadcast batch has no variance to normalise by, and equal rows leave Q open."""
    is_degenerate = op.name == "batch_norm_training" or (op.name == "qr" and ":" not in case)
    if is_degenerate and layout == "broadcast":
        return False
    return "[" in input_words(case)[0]


def onnx_cases(s: Shapes) -> dict[str, list[str]]:
    """ONNX operators that the importer makes of several of tenon's, or of views."""
    cube, c, images, channels = s.cube, s.c, s.images, f"![{s.channels}]"
    picks = f"i64[{s.rows // 2},1]:0..{s.rows - 1}"
    gates = f"![1,{4 * s.channels},{s.channels}]:-0.2..0.2"
    reductions = ("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp")
    activations = ("Selu", "Celu", "Softsign", "ThresholdedRelu", "Shrink", "HardSigmoid", "Mish")
    return {
        **dict.fromkeys((*activations, "Softplus", "HardSwish"), [cube]),
        **dict.fromkeys(reductions, [f"{cube} {{{d}}}" for d in range(3)]),
        **dict.fromkeys(("Sum", "Mean", "Max"), [f"{cube} {cube} {cube}"]),
        **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), [images]),
        **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), [f"{images} blocksize=2"]),
        **dict.fromkeys(("Hardmax", "LpNormalization"), [f"{cube} axis=1", f"{cube} axis=2"]),
        "PRelu": [f"{images} ![{s.channels},1,1]"],
        "InstanceNormalization": [f"{images} {channels} {channels}"],
        "GroupNormalization": [f"{images} {channels} {channels} num_groups=4"],
        "MeanVarianceNormalization": [images],
        "LRN": [f"{images} size=5"],
        "LpPool": [f"{images} kernel_shape=2,2 strides=2,2"],
        "Transpose": [f"{cube} perm=2,1,0", f"{cube} perm=1,0,2", f"{images} perm=0,2,3,1"],
        "Slice": [f"{cube} {{1}} {{-1}} {{{d}}} {{{step}}}" for d in (1, 2) for step in (1, 2)],
        "Expand": [f"[{s.a},1,{c}] {{{s.a},{s.b},{c}}}", f"[{s.rows},1] {{{s.rows},{c}}}"],
        "GatherND": [f"{s.matrix} {picks}"],
        "ScatterND": [f"{s.matrix} {picks} [{s.rows // 2},{c}] reduction=add"],
        "Compress": [f"{s.matrix} bool[{s.rows}] axis=0", f"[{s.count}] bool[{s.count}]"],
        "OneHot": [f"i64[{s.rows}]:0..{c - 1} i64({c}) f32{{0,1}}"],
        "Sign": [cube],
        "NonZero": [f"{cube}:0..1"],
        "Cast": [f"{cube}:0..100 to={code}" for code in (2, 7, 10, 11)],  # u8, i64, f16, f64
        "Resize": [
            f"{images} - f32{{1,1,2,2}} mode=nearest",
            f"{images} - f32{{1,1,2,2}} mode=linear",
            f"{s.picture} - f32{{1,1,0.5,0.5}} mode=cubic",
            f"{s.picture} - f32{{1,1,0.25,0.25}} mode=linear antialias=1",
        ],
        "RMSNormalization": [f"{cube} ![{c}]"],
        "Einsum": [f"[4,{s.m // 2},32] [4,{s.m // 2},32] equation=bik,bjk->bij"],
        "LSTM": [f"[{s.n * 3},4,{s.channels}] {gates} {gates} hidden_size={s.channels}"],
        "Gemm": [f"[{s.m},{s.k}] ![{s.m},{s.k}] ![{s.m}] transB=1 alpha=0.5"],
    }


def onnx_operators() -> Iterator[Operator]:
    movers = ("Transpose", "Slice", "Expand", "GatherND", "Compress", "Cast", "NonZero")
    for name in onnx_cases(Shapes(1000, random.Random(0))):
        yield Operator(name, [], {}, ["f32", "f16", *(("i64", "u8") if name in movers else ())])
