"""Choose the number of topics for some texts, and read those that fit their topic least.

The texts are the first lines of docstrings in Python's own library. It needs: pip install sentence-transformers
"""

import importlib
import inspect

from sentence_transformers import SentenceTransformer

import gpuclust

MODULES = ["calendar", "cmath", "ftplib", "math", "os.path", "random", "shutil", "smtplib", "statistics", "tarfile"]
documented = (each for name in MODULES for _, each in inspect.getmembers(importlib.import_module(name), callable))
texts = sorted({text.partition("\n")[0] for each in documented if (text := inspect.getdoc(each))})

X = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(texts)
report = gpuclust.sweep(X, k=range(2, 16), metric="cosine")
print(report)

rows = report.best().silhouette().to_frame().assign(text=texts)
typical = rows.sort_values("silhouette").groupby("label")["text"].last()
print("\nThe worst fits:")
for row in rows.nsmallest(5, "silhouette").itertuples():
    print(f"{row.silhouette:.2f} {row.text}\n   is with: {typical[row.label]}\n   next to: {typical[row.neighbor]}")
