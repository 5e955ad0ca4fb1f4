"""H2O's spelling of Seedbed's k-means, GLRM and grid search. docs/h2o.md lists the differences."""

from seedbed.h2o import estimators, grid
from seedbed.h2o.files import export_file, import_file, load_model, save_model, upload_file
from seedbed.h2o.frame import H2OFrame, as_list
from seedbed.h2o.session import (
    cluster,
    get_frame,
    get_grid,
    get_model,
    init,
    no_progress,
    remove,
    remove_all,
)

__all__ = [
    "H2OFrame",
    "as_list",
    "cluster",
    "estimators",
    "export_file",
    "get_frame",
    "get_grid",
    "get_model",
    "grid",
    "import_file",
    "init",
    "load_model",
    "no_progress",
    "remove",
    "remove_all",
    "save_model",
    "upload_file",
]
