"""Makes uplift_scores, qini_curve, model_metrics, uplift_policies and treatment_list.

Two additive logistic models, one for each group, stand for the template's R-learner, on five folds. Leaves out the
checks of the groups and features (it is told which came before the treatment), and the Qini coefficient's interval.
Its average effect is the plain difference of the groups.

peer: select count(*), sum(is_treated::int), sum(outcome) from uplift_scores
marketkit: select count(*), sum(is_treated), sum(outcome) from test_people
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import duckdb
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

PEOPLE = "select *, variant <> 'Control' as is_treated, converted as outcome from 'people/*.csv'"
RESULTS = """
create table result.uplift_scores as select person_id, is_treated, outcome, uplift from scored;

create table result.qini_curve as
select hundredth, sum(y1) over so_far - sum(y0) over so_far * sum(n1) over so_far / sum(n0) over so_far as height
from (
    select hundredth, count_if(is_treated) as n1, count_if(not is_treated) as n0,
           sum(outcome * is_treated::int) as y1, sum(outcome) - y1 as y0
    from (select *, ntile(100) over (order by uplift desc) as hundredth from uplift_scores)
    group by hundredth
)
window so_far as (order by hundredth);

create table result.model_metrics as
select (select avg(height) / arg_max(height, hundredth) - 0.505 from qini_curve) as qini,
       avg(outcome) filter (is_treated) - avg(outcome) filter (not is_treated) as average_effect
from uplift_scores;

-- By augmented inverse propensity weighting, so that a policy is judged by outcomes and not by its own scores.
set variable share = (select avg(is_treated::int) from uplift_scores);
create table result.uplift_policies as
select policy, count_if(is_chosen) as people, sum(effect * is_chosen::int) as gain,
       z() * stddev(effect * is_chosen::int) * sqrt(count(*)) as margin
from (
    select unnest(['everyone', 'targeted']) as policy, unnest([true, uplift > 0]) as is_chosen,
           uplift + if(is_treated, (outcome - baseline - uplift) / getvariable('share'),
                       (baseline - outcome) / (1 - getvariable('share'))) as effect
    from scored
)
group by policy;

create table result.treatment_list as select person_id, uplift from scored where uplift > 0 and marketing_consent
"""


def main() -> None:
    people = duckdb.execute(PEOPLE).df()
    features = make_column_transformer(
        (SplineTransformer(degree=1), ["days_since_order", "past_orders", "mails_a_month"]),
        (OneHotEncoder(sparse_output=False), ["device", "marketing_consent"]),
    ).fit_transform(people)
    treated, outcome = people["is_treated"].to_numpy(int), people["outcome"].to_numpy(int)
    chances = np.zeros((2, len(people)))
    for taught, held in StratifiedKFold(5, shuffle=True, random_state=0).split(features, 2 * treated + outcome):
        for group in 0, 1:
            own = taught[treated[taught] == group]
            model = LogisticRegression(solver="newton-cholesky").fit(features[own], outcome[own])
            chances[group, held] = model.predict_proba(features[held])[:, 1]
    duckdb.register("scored", people.assign(baseline=chances[0], uplift=chances[1] - chances[0]))
    duckdb.execute(RESULTS)
