"""Cluster sentence embeddings, and hand the centres to faiss as the cells of an index.

pip install faiss-cpu sentence-transformers
python examples/embeddings_to_faiss.py SENTENCES.txt "a sentence to look for"
"""

import math
import sys
from pathlib import Path

import faiss
from sentence_transformers import SentenceTransformer

from seedbed import KMeans

if len(sys.argv) != 3:
    sys.exit(__doc__)

sentences = [line for line in Path(sys.argv[1]).read_text("utf-8").splitlines() if line.strip()]
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
vectors = encoder.encode(sentences, normalize_embeddings=True)

model = KMeans(math.isqrt(len(vectors)), metric="cosine", random_state=0).fit(vectors)

# An index whose quantizer already holds its centres needs no training.
width = vectors.shape[1]
quantizer = faiss.IndexFlatIP(width)
quantizer.add(model.cluster_centers_)
index = faiss.IndexIVFFlat(quantizer, width, model.n_clusters_, faiss.METRIC_INNER_PRODUCT)
index.add(vectors)
index.nprobe = 4

similarities, rows = index.search(encoder.encode([sys.argv[2]], normalize_embeddings=True), 5)
for similarity, row in zip(similarities[0], rows[0], strict=True):
    if row >= 0:
        print(f"{similarity:.2f}  cluster {model.labels_[row]}  {sentences[row]}")
