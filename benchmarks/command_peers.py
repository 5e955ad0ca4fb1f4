"""Each command's job as a short script over today's tools, which imports only what it needs.

python benchmarks/command_peers.py JOB FILE OUT [MODEL]
"""

import sys

import numpy as np


def scaled(table):
    from sklearn.preprocessing import scale

    return scale(table.fillna(table.mean()))


def kmeans(table, model=None):
    import joblib
    from sklearn.cluster import KMeans
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), KMeans(30, random_state=0))
    labels = pipeline.fit_predict(table)
    if model:
        joblib.dump(pipeline, model)
    return table.assign(cluster=labels)


def predict(table, model):
    import joblib

    return table.assign(cluster=joblib.load(model).predict(table))


def grid(table):
    import pandas as pd
    from sklearn.cluster import KMeans
    from sklearn.metrics import calinski_harabasz_score

    rows, counts = scaled(table), range(2, 41, 2)
    fits = (KMeans(k, random_state=0).fit_predict(rows) for k in counts)
    return pd.DataFrame({"k": counts, "score": [calinski_harabasz_score(rows, f) for f in fits]})


def canopy(table):
    rows, labels = scaled(table).astype(np.float32), np.zeros(len(table), int)
    left, number = np.random.default_rng(0).permutation(len(rows)), 0
    rows = rows[left]
    while len(left):
        far = np.einsum("ij,ij->i", gaps := rows - rows[0], gaps) >= 2.5**2
        labels[left[~far]] = number
        left, rows, number = left[far], rows[far], number + 1
    return table.assign(canopy=labels)


def glrm(table):
    """Gaps filled by a rank 5 model: the usual loop of PCA and refilling."""
    from sklearn.decomposition import PCA

    rows, gaps, error = scaled(table), table.isna().to_numpy(), np.inf
    while True:
        model = PCA(5).fit(rows)
        fitted = model.inverse_transform(model.transform(rows))
        rows[gaps] = fitted[gaps]
        before, error = error, np.square(rows - fitted).sum()
        if before - error < 1e-4 * error:
            return table.mask(gaps, rows * table.std().to_numpy() + table.mean().to_numpy())


def dedupe(table):
    from scipy.sparse.csgraph import connected_components
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sparse_dot_topn import sp_matmul_topn

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    vectors = vectorizer.fit_transform(table["name"])
    near = sp_matmul_topn(vectors, vectors.T.tocsr(), 10, 0.6, n_threads=-1)
    return table.assign(entity_id=connected_components(near)[1])


if __name__ == "__main__":
    job, path, out, *model = sys.argv[1:]
    if job == "array":
        import faiss

        rows = np.load(path)
        clusters = faiss.Kmeans(rows.shape[1], 100, max_points_per_centroid=len(rows))
        clusters.train(rows)
        np.save(out, clusters.assign(rows)[1])
    else:
        import pandas as pd

        globals()[job](pd.read_csv(path), *model).to_csv(out, index=False)
