"""Combine classifiers on scikit-learn's Wisconsin breast cancer data (Wolberg, Street and Mangasarian)."""

from pathlib import Path

import arviz as az
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import bmc_ppl as bmc

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
fit = bmc.BMCClassifier(random_state=0).fit(X_train, y_train)

print(f"Weights and diagnostics (sampler: {fit.trace_.posterior.attrs['inference_library']})")
print(az.summary(fit.trace_, var_names=["weights"]).to_string())
print(f"\nOn {len(y_test)} held-out rows")
print(f"accuracy {fit.score(X_test, y_test):.3f}, log loss {log_loss(y_test, fit.predict_proba(X_test)):.3f}")

plot = Path("output/trace.png")
plot.parent.mkdir(exist_ok=True)
az.style.use("arviz-variat")
size = {"figsize": (14, 6)}
az.plot_trace(fit.trace_, var_names=["weights"], col_wrap=3, figure_kwargs=size).savefig(plot, dpi=70)
print(f"\nTrace plot: {plot}")
