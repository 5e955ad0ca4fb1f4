"""The benchmarks' inputs. Public data sets are found through SEEDBED_DATA."""

import functools
import gzip
import os
from pathlib import Path

import numpy as np
from scipy import sparse

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("SEEDBED_DATA", ROOT.parent / "shared" / "data"))
CACHE = ROOT / ".cache"
_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def titles(name):
    with gzip.open(DATA / f"{name}_titles.txt.gz", "rt", encoding="utf-8") as lines:
        return [line.rstrip("\n") for line in lines]


def embed(texts):
    """Unit-length all-MiniLM-L6-v2 sentence embeddings."""
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(_EMBEDDING_MODEL).encode(texts, normalize_embeddings=True)


@functools.lru_cache(maxsize=1)
def load(name, dtype="float32"):
    if name == "minilm":
        path = CACHE / "minilm.npy"
        if not path.exists():
            CACHE.mkdir(exist_ok=True)
            np.save(path, embed(titles("stackoverflow") + titles("biomedical")))
        return np.load(path).astype(dtype)
    if name == "tfidf":
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer().fit_transform(titles("stackoverflow"))
    if name.startswith("noise"):
        width = int(name.removeprefix("noise"))
        height = min(500_000, 20_000_000 // width)
        return np.random.default_rng(0).standard_normal((height, width)).astype(dtype)
    return np.ascontiguousarray(np.load(DATA / f"{name}.npz")["X"], dtype)


def sse(rows, centers=None, labels=None):
    """The float64 sum of squared distances to the nearest centres, or to the labels' means."""
    if centers is None:
        members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
        centers = members @ rows.astype(float) / np.maximum(members.sum(axis=1), 1)[:, None]
        centers = centers.toarray() if sparse.issparse(centers) else centers
    centers, total = np.asarray(centers, float), 0.0
    lengths = (centers**2).sum(axis=1)
    for start in range(0, rows.shape[0], 2048):
        block = rows[start : start + 2048].astype(float)
        if labels is None:
            nearest = (lengths - 2 * (block @ centers.T)).argmin(axis=1)
        else:
            nearest = labels[start : start + 2048]
        block = block.toarray() if sparse.issparse(block) else block
        total += ((block - centers[nearest]) ** 2).sum()
    return total
