"""Makes feature_rows, churn_scores, model_metrics, model_gains, behaviour_profiles and customer_outlook.

The outlook has each customer's chance of churning, cluster and lifetime value. Leaves out the scaled sets, feature
selection, leak checks, calibration, reasons, the clusters' stability, and lifetime value's intervals and holdout.

peer: select count(*), sum(churned::int), sum(recency_days), sum(spend_90d) from feature_rows
marketkit: select count(*), sum(churned), sum(recency_days), sum(spend_90d) from feature_rows
peer: select sum(sessions_90d), sum(views_per_session), sum(discount_share) from feature_rows
marketkit: select sum(sessions_90d), sum(views_per_session), sum(discount_share) from feature_rows
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import duckdb
import numpy as np
import pandas as pd
import propensity
from clustering import cluster_labels, scaled
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import betaln, gammaln, hyp2f1
from sklearn.metrics import silhouette_score

Floats = NDArray[np.float64]

FEATURES = """
create table order_days as
select customer_id, day, count_if(total > 0) as purchases, sum(total)::double as spend, count_if(total < 0) as refunds,
       count_if(total > 0 and discounted) as discounted_purchases,
       sum(if(total > 0 and discounted, total, 0))::double as discounted_spend
from (
    select customer_id, ordered_at::date as day, sum(amount) as total, bool_or(discount <> 0) as discounted
    from read_csv('orders/*.csv', types = {amount: 'decimal(18, 2)'})
    where customer_id is not null
    group by customer_id, day, order_id
)
group by all;

create view events as select customer_id, occurred_at, event from 'events/*.csv' where customer_id is not null;
create table session_days as
select customer_id, occurred_at::date as day, count_if(starts_session) as sessions,
       count_if(event = 'view_item') as views, epoch(max(occurred_at) - min(occurred_at)) as seconds
from in_sessions(events)
group by customer_id, day, session_number;

-- The horizon is a round time within which nine in ten returns come.
set variable as_of = (select max(day) from order_days);
set variable horizon = (
    with gaps as (
        select day - lag(day) over (partition by customer_id order by day) as gap from order_days where purchases > 0
    )
    select min(days) from unnest([14, 21, 30, 45, 60, 90, 120, 180, 270, 365]) as own(days)
    where days >= (select quantile_disc(gap, 0.9) from gaps)
);
create table cutoffs as
select getvariable('as_of') as cutoff, 'current' as part
union all select getvariable('as_of') - getvariable('horizon'), 'test'
union all select getvariable('as_of') - 2 * getvariable('horizon') - 30 * range::int, 'train' from range(6);

create macro recent(amount, age, days) as sum(if(age between 0 and days - 1, amount, 0))::double;
create table result.feature_rows as
with buying as (
    select customer_id, cutoff, part,
           if(part = 'current', null, not bool_or(purchases > 0 and age < 0)) as churned,
           min(age) filter (purchases > 0 and age >= 0) as recency_days,
           max(age) filter (purchases > 0 and age >= 0) as tenure_days,
           recent(purchases, age, 1e6) as frequency, recent(spend, age, 1e6) as monetary,
           recent(purchases, age, 30) as purchases_30d, recent(purchases, age, 90) as purchases_90d,
           recent(sign(purchases), age, 180) as purchase_days_180d,
           recent(spend, age, 30) as spend_30d, recent(spend, age, 90) as spend_90d,
           recent(refunds, age, 1e6) / frequency as refunds_per_purchase,
           recent(discounted_purchases, age, 1e6) / frequency as discount_share,
           recent(discounted_spend, age, 90) as discounted_spend_90d
    from (select *, cutoff - day as age from order_days join cutoffs on day <= cutoff + getvariable('horizon'))
    group by customer_id, cutoff, part
    having frequency > 0
), visiting as (
    select customer_id, cutoff, min(cutoff - day) as days_since_visit,
           recent(sessions, cutoff - day, 30) as sessions_30d, recent(sessions, cutoff - day, 90) as sessions_90d,
           sum(seconds) / sum(sessions) as session_seconds, sum(views) / sum(sessions) as views_per_session
    from session_days join cutoffs on day <= cutoff
    group by customer_id, cutoff
)
select *, monetary / frequency as order_value,
       (tenure_days - recency_days) / nullif(frequency - 1, 0) as days_between_purchases,
       recency_days / nullif(days_between_purchases, 0) as overdue_ratio
from buying left join visiting using (customer_id, cutoff)
"""
HISTORIES = """
select customer_id, count(*) - 1 as repeats, (max(day) - min(day)) / 7 as last_week,
       (getvariable('as_of') - min(day)) / 7 as weeks, sum(spend) - arg_min(spend, day) as spend
from order_days
where spend > 0
group by customer_id
"""
OUTLOOK = """
create table result.churn_scores as select customer_id, part, churned, probability from scored;
create table result.customer_outlook as
select customer_id, email, probability as churn_probability, cluster, p_alive, expected_purchases, lifetime_value
from clustered left join valued using (customer_id) left join 'customers/*.csv' using (customer_id);
create table result.behaviour_profiles as
select cluster, count(*) as customers, sum(monetary) as revenue, median(columns(['recency_days', 'frequency']))
from clustered
group by cluster
"""


def lifetime_values(histories: pd.DataFrame) -> pd.DataFrame:
    """BG/NBD and Gamma-Gamma, for the next year, discounted by quarter."""
    x, t, age, spend = histories[["repeats", "last_week", "weeks", "spend"]].to_numpy(float).T
    buys, spent = x[x > 0], spend[x > 0]

    def log_odds_gone(r: float, alpha: float, a: float, b: float) -> Floats:
        odds = np.log(a / (b + np.maximum(x, 1) - 1)) + (r + x) * np.log((alpha + age) / (alpha + t))
        return np.where(x > 0, odds, -np.inf)

    def purchase_loss(logs: Floats) -> float:
        r, alpha, a, b = np.exp(logs)
        rate = gammaln(r + x) - gammaln(r) + r * np.log(alpha) - (r + x) * np.log(alpha + age)
        return -float(np.mean(rate + betaln(a, b + x) - betaln(a, b) + np.logaddexp(0, log_odds_gone(r, alpha, a, b))))

    def value_loss(logs: Floats) -> float:
        p, q, v = np.exp(logs)
        shape = p * buys
        return -float(
            np.mean(q * np.log(v) + shape * np.log(spent) - (shape + q) * np.log(v + spent) - betaln(shape, q))
        )

    r, alpha, a, b = np.exp(minimize(purchase_loss, np.log([1, 10, 1, 5]), method="L-BFGS-B").x)
    p, q, v = np.exp(minimize(value_loss, np.log([5, 5, 50]), method="L-BFGS-B").x)
    alive, quarters = np.exp(-np.logaddexp(0, log_odds_gone(r, alpha, a, b))), np.arange(5)[:, None] / 4
    ahead = 52 * quarters / (alpha + age + 52 * quarters)
    left = (1 - ahead) ** (r + x) * hyp2f1(r + x, b + x, a + b + x - 1, ahead)
    purchases = alive * (a + b + x - 1) / (a - 1) * (1 - left)
    value = p * (v + spend) / (p * x + q - 1) * (np.diff(purchases, axis=0) / 1.1 ** quarters[1:]).sum(axis=0)
    return histories.assign(p_alive=alive, expected_purchases=purchases[-1], lifetime_value=value)


def clusters(customers: pd.DataFrame) -> NDArray[np.int32]:
    """Chooses their number on a sample, since a silhouette takes every pair."""
    measures = customers[["recency_days", "frequency", "order_value", "discount_share"]]
    sample = measures.sample(min(len(measures), 2_000), random_state=0)
    best = max(range(2, 9), key=lambda count: silhouette_score(scaled(sample), cluster_labels(sample, count)))
    return cluster_labels(measures, best)


def main() -> None:
    duckdb.execute(FEATURES)
    rows = duckdb.execute("from feature_rows").df()
    features = list(rows.columns.drop(["customer_id", "cutoff", "part", "churned"]))
    predict = propensity.fit(rows[rows["part"] == "train"], "customer_id", "churned", features)
    scored = rows[rows["part"] != "train"].assign(probability=predict)
    propensity.write_test(scored[scored["part"] == "test"], "churned")
    duckdb.register("scored", scored)
    duckdb.register("clustered", scored[scored["part"] == "current"].assign(cluster=clusters))
    duckdb.register("valued", lifetime_values(duckdb.execute(HISTORIES).df()))
    duckdb.execute(OUTLOOK)
