"""scikit-learn classes. Each wraps one function, and keeps its whole result as `fit_`.

Their parameters are the function's, with `random_state` for `seed` and `n_clusters` for `k`. They
fit on `backend`, take case weights as ``fit(..., weights=)``, and give NumPy arrays.
"""

from robustarray._backend.choice import require

require("sklearn", "sklearn")

from robustarray.sklearn.classification import (
    GLMClassifier,
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from robustarray.sklearn.cluster import PAM, TCLUST, Hierarchical, KMeans
from robustarray.sklearn.covariance import (
    GK,
    MRCD,
    MVE,
    OGK,
    DetMCD,
    ForwardSearch,
    MMScatter,
    MScatter,
    RobustCovariance,
    SScatter,
    StahelDonoho,
)
from robustarray.sklearn.decomposition import PCA
from robustarray.sklearn.drop_in import EllipticEnvelope, MinCovDet
from robustarray.sklearn.regression import (
    AssociationRegressor,
    GLMRegressor,
    LTSRegressor,
    MMRegressor,
    MRegressor,
)

__all__ = [
    "GK",
    "MRCD",
    "MVE",
    "OGK",
    "PAM",
    "PCA",
    "TCLUST",
    "AssociationRegressor",
    "DetMCD",
    "EllipticEnvelope",
    "ForwardSearch",
    "GLMClassifier",
    "GLMRegressor",
    "Hierarchical",
    "KMeans",
    "LTSRegressor",
    "LinearDiscriminantAnalysis",
    "MMRegressor",
    "MMScatter",
    "MRegressor",
    "MScatter",
    "MinCovDet",
    "QuadraticDiscriminantAnalysis",
    "RobustCovariance",
    "SScatter",
    "StahelDonoho",
]
