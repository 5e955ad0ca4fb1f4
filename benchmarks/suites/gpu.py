"""The GPU shard beside flashlib and flash-kmeans. In brackets: how many labels are wrong."""

import functools
import time

import numpy as np

import seedbed
from benchmarks.data import DATA, load
from benchmarks.harness import OURS, Comparison, Contest, seconds

#: A data set's name, or the height and width of a mixture; and k.
CASES = [
    ((10_000_000, 16), 64),
    ((4_000_000, 128), 1024),
    ((1_000_000, 768), 4096),
    ("mnist", 256),
    ("glove50", 1024),
]
ITERATIONS = 20
DEVICE = "cuda"
_PROBE_SIDE = 8192


def finished(call):
    import torch

    def run():
        answer = call()
        torch.cuda.synchronize()
        return answer

    return run


@functools.cache
def card_rates():
    """Bytes a second in a copy, and operations a second in a float16 product, measured here."""
    import torch

    def best(call):
        times = []
        for _ in range(10):
            began = time.perf_counter()
            finished(call)()
            times.append(time.perf_counter() - began)
        return min(times)

    square = torch.randn((_PROBE_SIDE, _PROBE_SIDE), dtype=torch.float16, device=DEVICE)
    large = square.repeat(16, 1)
    copying, multiplying = best(large.clone), best(lambda: square @ square)
    return 2 * large.nbytes / copying, 2 * _PROBE_SIDE**3 / multiplying


def rows_for(source, k, dtype):
    """A mixture has 3k Gaussians that overlap, and column j is scaled by 1 / sqrt(j)."""
    import torch

    if isinstance(source, str):
        rows = torch.from_numpy(load(source)).to(DEVICE)
        # The peers' squared lengths of raw pixels would overflow float16.
        return (rows / 256 if source == "mnist" else rows).to(getattr(torch, dtype))
    (height, width), random = source, torch.Generator(DEVICE).manual_seed(0)
    draw = {"generator": random, "device": DEVICE}
    rows = torch.randn((3 * k, width), **draw)[torch.randint(3 * k, (height,), **draw)]
    rows += 0.7 * torch.randn(source, **draw)
    return (rows * torch.arange(1, width + 1, device=DEVICE) ** -0.5).to(getattr(torch, dtype))


def wrong_labels(rows, labels, centers):
    """Rows with a centre that is nearer than their own, by float64 differences."""
    import torch

    centers, wrong = torch.as_tensor(centers, device=rows.device).double(), 0
    lengths, labels = centers.square().sum(1), torch.as_tensor(labels).long()
    for block, own in zip(rows.split(1 << 15), labels.split(1 << 15), strict=True):
        block = block.double()
        rivals = (lengths - 2 * block @ centers.T).topk(2, largest=False).indices.T
        mine, *others = ((block - centers[each]).square().sum(1) for each in (own, *rivals))
        wrong += int((torch.minimum(*others) < mine * (1 - 1e-14)).sum())
    return wrong


def flashlib(rows, start, iterations):
    from flashlib import flash_kmeans

    start = start.clone()  # it would be overwritten
    return flash_kmeans(rows, len(start), max_iters=iterations, tol=0.0, init_centroids=start)[:2]


def flash_kmeans(rows, start, iterations):
    # The package's own name for it silently becomes plain torch if this import fails.
    from flash_kmeans.kmeans_triton_impl import batch_kmeans_Euclid

    options = {"max_iters": iterations, "tol": 0.0, "init_centroids": start[None].clone()}
    labels, centers, _ = batch_kmeans_Euclid(rows[None], len(start), **options)
    return labels[0], centers[0]


def contest(source, k, dtype, seeding):
    """Each entrant returns a call that gives its labels and the centres they were made for."""
    rows = rows_for(source, k, dtype)
    start = rows[np.random.default_rng(0).choice(len(rows), k, replace=False).tolist()]
    bandwidth, rate = card_rates()
    reading, product = (ITERATIONS * each for each in (rows.nbytes, 2 * rows.numel() * k))
    print(
        f"  floors for {ITERATIONS} full passes: {seconds(reading / bandwidth)} to read the rows, "
        f"{seconds(product / rate)} for the float16 products"
    )

    def ours():
        model = seedbed.KMeans(k, init=start, max_iter=ITERATIONS, tol=0).fit(rows)
        taken[OURS] = model.n_iter_
        return lambda: (model.labels_, model.cluster_centers_)

    def theirs(fit):
        _, centers = fit(rows, start, ITERATIONS)
        # Their labels are from before the centres' last move, so they label once more, untimed.
        return lambda: (fit(rows, centers, 1)[0], centers)

    def seeds():
        return seedbed.initial_centers(rows, k, random_state=0)

    taken, peers = {}, {"flashlib": flashlib, "flash-kmeans": flash_kmeans}
    calls = {name: functools.partial(theirs, fit) for name, fit in peers.items()}
    calls[OURS] = seeds if seeding else ours
    finished(calls[OURS])()  # compiling could make an entrant look hopeless
    for name in peers:
        try:
            finished(calls[name])()
        except Exception as error:  # such as a shape that its tiles do not fit
            print(f"  {name} is left out: {error!r:.200}")
            del calls[name]
    if taken.get(OURS, ITERATIONS) < ITERATIONS:
        print(f"  {OURS} converged after {taken[OURS]} iterations, so this ratio flatters it")
    judge = None if seeding else lambda answer: wrong_labels(rows, *answer())
    return Contest({name: finished(call) for name, call in calls.items()}, judge)


def comparisons():
    try:
        import torch
    except ImportError:
        torch = None
    if torch is None or not torch.cuda.is_available():
        print("gpu: skipped, since there is no GPU or no torch")
        return []
    bandwidth, rate = card_rates()
    print(f"{torch.cuda.get_device_name()}: {bandwidth / 1e12:.3g} TB/s, {rate / 1e12:.3g} TFLOP/s")
    missing = [
        name for name, _ in CASES if isinstance(name, str) and not any(DATA.glob(f"{name}.*"))
    ]
    if missing:
        print(f"gpu: skipping {', '.join(missing)}; set SEEDBED_DATA")
    groups = [
        (f"GPU, {ITERATIONS} iterations, float32", 2, "float32", False),
        (f"GPU, {ITERATIONS} iterations, float16 (and 2x by geometric mean)", 1, "float16", False),
        (f"GPU, greedy k-means++ against {ITERATIONS} of their iterations", 1, "float32", True),
    ]
    return [
        Comparison(
            group,
            f"{source if isinstance(source, str) else '{}x{}'.format(*source)} k={k}",
            target,
            functools.partial(contest, source, k, dtype, seeding),
        )
        for group, target, dtype, seeding in groups
        for source, k in CASES
        if source not in missing
    ]
