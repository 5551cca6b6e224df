"""Makes ad_days, the three _performance tables, campaign_verdicts, anomalies and budget_proposal.

The proposal has each campaign's response curve and forecast. Leaves out the chance that a move pays off, the forecast's
intervals and back-test, the review of earlier proposals, and the rules that tell a spike from a new budget.

peer: select count(*), sum(spend), sum(conversions), sum(revenue), avg(cpa) from campaign_performance
marketkit: select count(*), sum(spend), sum(conversions), sum(revenue), avg(cpa) from campaign_performance
peer: select count(*), sum(planned_spend) from budget_proposal
marketkit: select count(*), sum(planned_spend) from budget_proposal
"""

import duckdb
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RATES = """sum(columns(['spend', 'impressions', 'clicks', 'conversions', 'revenue'])),
       sum(spend) / sum(conversions) as cpa, sum(spend) / count_bound(sum(conversions), 1) as cpa_lower,
       sum(spend) / count_bound(sum(conversions), -1) as cpa_upper, sum(revenue) / sum(spend) as roas,
       sum(clicks) / sum(impressions) as ctr, sum(conversions) / sum(clicks) as conversion_rate"""
REPORTS = f"""
-- Both exports have a row of totals, which has no day.
create table result.ad_performance as
select 'Google Ads' as platform, Campaign as campaign, Day as day, Cost as spend, "Impr." as impressions,
       Clicks as clicks, Conversions as conversions, "Conv. value" as revenue
from read_csv('ads/google.csv', skip = 2, nullstr = ' --') where Day is not null
union all
select 'Meta Ads', "Campaign name", Day, "Amount spent (EUR)", Impressions, "Link clicks", Results,
       "Purchases conversion value"
from 'ads/meta.csv' where Day is not null;

create table result.ad_days as select platform, day, {RATES} from ad_performance group by platform, day;
create table result.channel_performance as select platform, {RATES} from ad_performance group by platform;
create table result.campaign_performance as
select platform, campaign, {RATES} from ad_performance group by platform, campaign;

create table result.campaign_verdicts as
select platform, campaign, cpa, (sum(spend) over own - spend) / (sum(conversions) over own - conversions) as threshold,
       case when cpa_upper < threshold then 'winner' when cpa_lower > threshold then 'loser' end as verdict
from campaign_performance
window own as (partition by platform);

create table days as select unnest(generate_series(min(day), max(day), interval 1 day))::date as day from ad_days
"""
# A row for each campaign and day, in order, so that NumPy can take it as a matrix.
GRID = """
select coalesce(columns(['spend', 'clicks', 'conversions', 'revenue']), 0)::double
from (select platform, campaign from campaign_performance) cross join days
left join ad_performance using (platform, campaign, day)
order by platform, campaign, day
"""
# Brand search and retargeting reach people who were about to buy, so their spend is held.
CAMPAIGNS = """
select platform, campaign, regexp_matches(campaign, 'brand|retarget', 'i') as is_held
from campaign_performance
order by platform, campaign
"""


def spikes(values: Floats) -> tuple[NDArray[np.bool_], Floats]:
    """Days far from the median of the ten on each side and their weekday's effect, and what was expected."""
    logs = np.log1p(values)
    around = sliding_window_view(np.pad(logs, ((0, 0), (10, 10)), mode="reflect"), 21, axis=1)
    expected = np.median(np.delete(around, 10, axis=2), axis=2)
    for weekday in range(7):
        expected[:, weekday::7] += np.median((logs - expected)[:, weekday::7], axis=1, keepdims=True)
    distance = np.abs(logs - expected)
    noise = 1.4826 * np.median(distance, axis=1, keepdims=True)
    return distance > np.maximum(3.5 * noise, np.log(1.4)), np.expm1(expected)


def elasticities(spend: Floats, revenue: Floats) -> Floats:
    """Quasi-Poisson fits of revenue = weekday's level * spend ^ elasticity, all at once, with a prior of 0.6 ± 0.2."""
    x, y = (own[:, -91:].reshape(-1, 13, 7) for own in (np.log(np.maximum(spend, 0.01)), revenue))
    elasticity = np.full(len(x), 0.6)
    for _ in range(8):
        weights = np.exp(elasticity[:, None, None] * x)
        weights /= weights.sum(axis=1, keepdims=True)
        fitted = np.maximum(weights * y.sum(axis=1, keepdims=True), 1e-9)
        centred = x - (weights * x).sum(axis=1, keepdims=True)
        dispersion = ((y - fitted) ** 2 / fitted).mean(axis=(1, 2)) + 1e-9
        slope = ((y - fitted) * centred).sum(axis=(1, 2)) / dispersion - (elasticity - 0.6) / 0.04
        curvature = (fitted * centred**2).sum(axis=(1, 2)) / dispersion + 1 / 0.04
        elasticity = np.clip(elasticity + slope / curvature, 0.05, 0.95)
    return elasticity


def changes(spend: Floats, revenue: Floats, elasticity: Floats, most: Floats) -> Floats:
    """The factors on each campaign's spend that keep the total, and make the marginal returns equal."""
    low, high = 0.0, 100.0
    for _ in range(60):
        marginal = (low + high) / 2
        factors: Floats = np.clip(
            (elasticity * revenue / spend / marginal) ** (1 / (1 - elasticity)), 1 - most, 1 + most
        )
        low, high = (marginal, high) if factors @ spend > spend.sum() else (low, marginal)
    return factors


def main() -> None:
    duckdb.execute(REPORTS)
    campaigns = duckdb.execute(CAMPAIGNS).df()
    days = duckdb.execute("from days order by day").df()["day"].to_numpy()
    columns = duckdb.execute(GRID).fetchnumpy()
    grid = {name: np.asarray(column, np.float64).reshape(-1, len(days)) for name, column in columns.items()}

    found = []
    for metric in ("spend", "clicks", "conversions"):
        is_far, expected = spikes(grid[metric])
        # Small counts jump by chance.
        is_far &= np.abs(grid[metric] - expected) > 3.5 * np.sqrt(np.abs(expected))
        campaign, day = np.nonzero(is_far)
        rows = campaigns.iloc[campaign][["platform", "campaign"]]
        found.append(rows.assign(day=days[day], metric=metric, value=grid[metric][is_far], expected=expected[is_far]))
    duckdb.from_df(pd.concat(found)).create("result.anomalies")

    elasticity = elasticities(grid["spend"], grid["revenue"])
    spend, revenue = (grid[name][:, -28:].sum(axis=1) for name in ("spend", "revenue"))
    factors = changes(spend, revenue, elasticity, np.where(campaigns["is_held"], 0, 0.3))
    plan = campaigns.assign(elasticity=elasticity, current_spend=spend, planned_spend=spend * factors)
    duckdb.from_df(plan.assign(forecast_revenue=revenue * factors**elasticity)).create("result.budget_proposal")
