"""Makes recommendations, similar_items, popular_items and recommendation_metrics, by EASE.

Leaves out each recommendation's reason, the popular items that fill a short list, and the summaries for the report.

peer: select count(*), sum(score) from similar_items where rank = 1
marketkit: select count(*), sum(score) from similar_items where rank = 1
peer: select count(*), sum(score) from recommendations where rank = 1
marketkit: select count(*), sum(score) from recommendations where rank = 1
"""

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TOP, RIDGE = 10, 300
# The test is on the last fifth of the time.
PAIRS = """
create table interactions as
select customer_id, item_id, occurred_at,
       case event when 'purchase' then 1e0 when 'add_to_cart' then 0.5e0 else 0.2e0 end as weight
from 'interactions/*.csv'
where customer_id is not null;
set variable test_from = (select max(occurred_at) - (max(occurred_at) - min(occurred_at)) / 5 from interactions);
create table customers as select customer_id, row_number() over () - 1 as customer from interactions group by 1;
create table items as select item_id, stock > 0 as is_offered, row_number() over () - 1 as item from 'items/*.csv';

select customer, item, max(weight) as weight, max(if(occurred_at < getvariable('test_from'), weight, 0)) as earlier
from interactions join customers using (customer_id) join items using (item_id)
group by all
"""
LISTS = """
create table result.recommendations as
select customer_id, rank, item_id, score from personal join customers on customer = owner join items using (item);
create table result.similar_items as
select a.item_id as for_item_id, rank, b.item_id, score
from alike join items as a on a.item = owner join items as b on b.item = alike.item;
create table result.popular_items as select rank, item_id from popular join items using (item)
"""


def ease(weights: Floats) -> Floats:
    inverse = np.linalg.inv(weights.T @ weights + RIDGE * np.eye(weights.shape[1]))
    model: Floats = -inverse / np.diag(inverse)
    np.fill_diagonal(model, 0)
    return model


def best(scores: Floats, allowed: NDArray[np.bool_]) -> pd.DataFrame:
    """Each row's best columns."""
    scores = np.where(allowed, scores, -np.inf)
    items = np.argsort(-scores, axis=1)[:, :TOP].ravel()
    owner, rank = np.divmod(np.arange(len(items)), TOP)
    return pd.DataFrame({"owner": owner, "rank": rank + 1, "item": items, "score": scores[owner, items].round(6)})


def main() -> None:
    pairs = duckdb.execute(PAIRS).df()
    offered = duckdb.execute("select is_offered from items order by item").df()["is_offered"].to_numpy(bool)
    # A shop's catalogue is small enough for dense matrices.
    weights, earlier = np.zeros((2, pairs["customer"].max() + 1, len(offered)))
    cells = pairs["customer"].to_numpy(), pairs["item"].to_numpy()
    weights[cells], earlier[cells] = pairs["weight"], pairs["earlier"]

    bought = (weights == 1) & (earlier < 1)
    tested = earlier.any(axis=1) & bought.any(axis=1)
    metrics = {}
    for name, scores in ("hit_rate", earlier[tested] @ ease(earlier)), ("popularity_hit_rate", earlier.sum(axis=0)):
        lists = best(scores, offered & (earlier[tested] < 1))
        metrics[name] = [bought[tested][lists["owner"], lists["item"]].reshape(-1, TOP).any(axis=1).mean()]
    duckdb.from_df(pd.DataFrame(metrics)).create("result.recommendation_metrics")

    model = ease(weights)
    duckdb.register("personal", best(weights @ model, offered & (weights < 1)))
    duckdb.register("alike", best(model, offered & ~np.eye(len(model), dtype=bool)))
    duckdb.register("popular", best(weights.sum(axis=0, keepdims=True), offered))
    duckdb.execute(LISTS)
