"""The peer for mixed tables: pandas and a scikit-learn pipeline, as an analyst would write them.

python benchmarks/table_pipeline.py FILE K [LABELS]
"""

import sys

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def read(path):
    table = pd.read_csv(path, dtype={"postcode": str})
    for name in {"joined", "signed_up"} & set(table):
        table[name] = pd.to_datetime(table[name])
    return table


def as_days(dates):
    return (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)


def fit(table, k):
    used = table.drop(columns=["id", "customer_id"], errors="ignore")
    numbers, dates = (list(used.select_dtypes(kind)) for kind in ("number", "datetime"))
    labels = [name for name in used if name not in numbers + dates]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (make_pipeline(FunctionTransformer(as_days), SimpleImputer(), StandardScaler()), dates),
        (OneHotEncoder(handle_unknown="ignore"), labels),  # a gap is one more level: the quickest
    )
    return make_pipeline(encoder, KMeans(k, random_state=0)).fit(table)


if __name__ == "__main__":
    rows = read(sys.argv[1])
    pipeline = fit(rows, int(sys.argv[2]))
    if len(sys.argv) > 3:
        rows.assign(cluster=pipeline[-1].labels_).to_csv(sys.argv[3], index=False)
