"""Makes lead_points, lead_examples, scored_leads, model_metrics, model_gains, tier_results and lead_days.

Leaves out leak checks, calibration, reasons, and the scores that have changed since the last run.

peer: select count(*), sum(converted::int), sum(first_week_activities) from lead_examples
marketkit: select count(*), sum(converted), sum(first_week_activities) from lead_examples
peer: select sum(points) from lead_points
marketkit: select sum(points) from lead_points
"""

import duckdb
import propensity

FEATURES = ["job_title", "source", "industry", "employees", "first_week_activities", "first_week_buying_signs"]
EXAMPLES = """
create table given as select * replace (lower(trim(email)) as email) from 'leads/*.csv';
create table leads as
select email, arg_min(lead_id, created_at) as lead_id, min(created_at) as created_at, bool_or(converted) as converted,
       arg_max(job_title, created_at) as job_title, arg_max(source, created_at) as source
from given
group by email;
create table activities as
select email, occurred_at::date as day, activity, count(*) as times
from 'activities/*.csv' join given using (lead_id)
group by all;
set variable as_of = greatest((select max(day) from activities), (select max(created_at) from given));

-- An activity counts once a day, and its points halve in 30 days.
create table result.lead_points as
select lead_id, round(coalesce(earned, 0) + if(source = 'Referral', 15, 0)
       + if(regexp_matches(job_title, 'chief|ceo|founder|owner|vp|president|director|head', 'i'), 15, 0), 2) as points
from leads
left join (
    select email, sum(0.5 ** ((getvariable('as_of') - day) / 30) * case activity when 'demo_request' then 30
           when 'onboarding_meeting' then 25 when 'pricing_view' then 15 when 'email_open' then 1 else 2 end) as earned
    from activities
    group by email
) using (email);

-- Later activity may follow from the sale, and a young lead has no outcome yet.
create table result.lead_examples as
select lead_id, email, created_at, job_title, source, industry, employees,
       coalesce(early, 0)::int as first_week_activities, coalesce(signs, 0)::int as first_week_buying_signs,
       if(created_at + 30 > getvariable('as_of') + 1, null, converted) as converted
from leads
left join 'companies/*.csv' on domain = split_part(email, '@', 2)
left join (
    select email, sum(times) as early, sum(times) filter (activity in ('demo_request', 'pricing_view')) as signs
    from activities join leads using (email)
    where day < created_at + 7
    group by email
) using (email)
"""
TIERS = """
create table result.scored_leads as
select *, round(100 * probability) as score,
       probability / (1 - probability) * (1 / avg(probability) over () - 1) as odds_ratio,
       case when odds_ratio >= 2 then 'hot' when odds_ratio >= 1 then 'warm' else 'cold' end as tier
from scored join lead_points using (lead_id);

create table result.tier_results as
select tier, count(*) as leads, count_if(converted) as conversions, conversions / leads as conversion_rate,
       share_bound(conversions, leads, -1) as lower, share_bound(conversions, leads, 1) as upper
from scored_leads
where is_tested
group by tier;

create table result.lead_days as select created_at::date as day, tier, count(*) as leads from scored_leads group by all
"""


def main() -> None:
    duckdb.execute(EXAMPLES)
    leads = duckdb.execute("from lead_examples").df()
    known = leads["converted"].notna()
    tested = known & (leads["created_at"] > leads.loc[known, "created_at"].quantile(0.75))
    # The latest quarter is scored by a model of the earlier leads, and the others by one of all outcomes.
    for scored, taught in (tested, known & ~tested), (~tested, known):
        leads.loc[scored, "probability"] = propensity.fit(leads[taught], "lead_id", "converted", FEATURES)(
            leads[scored]
        )
    propensity.write_test(leads[tested], "converted")
    duckdb.register("scored", leads.assign(is_tested=tested))
    duckdb.execute(TIERS)
