"""Compare k-means, Ward and DBSCAN on handwritten digits, and see which digits the best of them mixes.

The data is the UCI Optical Recognition of Handwritten Digits set by Alpaydin and Kaynak, bundled with scikit-learn.
"""

import pandas
from sklearn.datasets import load_digits

import gpuclust

X, digits = load_digits(return_X_y=True)
report = gpuclust.sweep(X, ["kmeans", "ward", "dbscan"], k=range(2, 16), truth=digits)
print(report)

print("\nEach method's best by the silhouette:")
ranked = report.table.sort_values("silhouette", ascending=False)
print(ranked.groupby("method").head(1)[["n_clusters", "coverage", "silhouette", "dbcv", "ari"]].round(3))
print(f"\nDigits by cluster of {report.best().name}:")
print(pandas.crosstab(digits, report.best().labels, rownames=["digit"], colnames=["cluster"]))
