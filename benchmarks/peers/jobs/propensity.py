"""The model that the peers of `churn-features` and `lead-scoring` share."""

# mypy: disable-error-code="import-not-found, import-untyped"

from collections.abc import Callable

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

# The templates learn from no more.
MOST_ROWS = 100_000
GAINS = """
create table result.model_gains as
select decile, count(*) as "rows", avg(probability) as predicted_rate, avg(outcome::int) as actual_rate
from (select *, ntile(10) over (order by probability desc) as decile from tested)
group by decile
"""


def fit(
    rows: pd.DataFrame, key: str, outcome: str, features: list[str]
) -> Callable[[pd.DataFrame], NDArray[np.float64]]:
    """A logistic regression or boosted trees, whichever does better on a third of the people, fitted to them all."""
    rows = rows.sample(min(len(rows), MOST_ROWS), random_state=0)
    numbers = list(rows[features].select_dtypes("number"))
    encoder = make_column_transformer(
        (make_pipeline(FunctionTransformer(np.arcsinh), SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [own for own in features if own not in numbers]),
    )
    x, y = encoder.fit_transform(rows[features]), rows[outcome].to_numpy(bool)
    held = pd.factorize(rows[key])[0] % 3 == 0
    models = [LogisticRegression(), HistGradientBoostingClassifier(max_iter=150, max_depth=4, early_stopping=False)]
    best = min(models, key=lambda model: log_loss(y[held], model.fit(x[~held], y[~held]).predict_proba(x[held])))
    best.fit(x, y)
    return lambda others: best.predict_proba(encoder.transform(others[features]))[:, 1]


def write_test(tested: pd.DataFrame, outcome: str) -> None:
    """Makes model_metrics and model_gains from rows with a `probability`."""
    actual, probability = tested[outcome].astype(bool), tested["probability"]
    metrics = {"auc": [roc_auc_score(actual, probability)], "brier": [brier_score_loss(actual, probability)]}
    duckdb.from_df(pd.DataFrame(metrics)).create("result.model_metrics")
    duckdb.register("tested", pd.DataFrame({"outcome": actual, "probability": probability}))
    duckdb.execute(GAINS)
