{%- from "_project/subscription_terms.sql" import fields, price, has_intervals, has_plans, converts -%}
{%- set multiplies = "quantity" in fields and (price == "unit_price" or (price == "amount" and "unit_price" not in fields)) -%}
{%- set has_status = "status" in fields -%}
{%- set has_trials = "trial_ended_at" in fields -%}
{%- set has_billed = "billed_from" in fields and "billed_until" in fields -%}
{%- set ends = (["ended_at"] if "ended_at" in fields else [])
    + ((["if(is_over, cancelled_at, null)"] if has_status and "ended_at" in fields else ["if(is_live, null, cancelled_at)"] if has_status else [] if "ended_at" in fields else ["cancelled_at"]) if "cancelled_at" in fields else [])
    + (["if(state = 'unpaid', billed_from, null)"] if has_status and has_billed else []) -%}
{%- set counts = (["interval_count"] if "interval_count" in fields else [])
    + (["if(" ~ ("billed_until <= trial_ended_at, null, " if has_trials else "false, null, ") ~ "greatest(round((date(billed_until) - date(billed_from)) * times_a_year / 365), 1))"] if has_billed else []) -%}
{%- set unpaid = (["state in ('incomplete', 'incompleteexpired', 'pending', 'draft', 'future', 'failed')", "state in ('trial', 'trialing', 'trialling', 'intrial', 'ontrial', 'freetrial', 'trialexpired', 'trialended')" ~ (" and not is_pause" if has_trials else "")] if has_status else [])
    + (["state = 'paused' and trial_ended_at is not null and not is_pause"] if has_status and "trial_started_at" in fields and has_trials else [])
    + (["is_trial"] if "is_trial" in fields else []) -%}
with given as (
  select s.*{{ ", i.times_a_year" if has_intervals else "" }}
         {%- if has_status %},
         regexp_replace(lower(status), '[\s_-]', '', 'g') as state,
         regexp_like(lower(status), '^(cancel+ed|ended|expired|churned|terminated|inactive|closed|deleted|lapsed|unpaid|paused|suspended|on.?hold|gekündigt|beendet)$') as is_over
         {%- if "cancelled_at" in fields and "ended_at" not in fields %},
         regexp_like(lower(status), '^(active|past.?due|non.?renewing|pending.?cancel.*)$') as is_live
         {%- endif %}
         {%- endif %}
         {%- if has_trials %},
         {{ "coalesce(date(trial_started_at) > date(started_at) + 1, false)" if "trial_started_at" in fields else "false" }} as is_pause
         {%- endif %}
  from {{ "converted_" if converts else "" }}subscriptions as s
  {%- if has_intervals %}
  left join billing_intervals as i on i.billing_interval = s."interval"
  {%- endif %}
  where customer_id is not null
), terms as (
  select customer_id,{{ " subscription_id," if "subscription_id" in fields else "" }}{{ " coalesce(p.spelling, '(no plan)') as plan," if has_plans else "" }} date(started_at) as started_on,
         {{ "date(if(trial_ended_at > started_at and not is_pause, trial_ended_at, started_at))" if has_trials else "date(started_at)" }} as paid_from,
         {{ "cast(null as date)" if not ends else "date(" ~ ends[0] ~ ")" if ends | length == 1 else "date(coalesce(" ~ ends | join(", ") ~ "))" }} as ended_on,
         -- A year's worth stays exact, where a month's would be rounded.
         {%- if has_intervals %}
         cast({{ price }}{{ " * coalesce(quantity, 1)" if multiplies else "" }} * coalesce(times_a_year, 12)
              {%- if counts %}
              / coalesce({{ counts | join(", ") }}, 1)
              {%- endif %} as decimal(38, 6)) as yearly_amount,
         {%- else %}
         cast({{ price }}{{ " * coalesce(quantity, 1)" if multiplies else "" }}{{ "" if price == "arr" else " * 12" }} as decimal(38, 6)) as yearly_amount,
         {%- endif %}
         {%- if "mrr" in fields and price != "mrr" and not converts %}
         mrr as stated_mrr,
         {%- endif %}
         {{ "is_over" if has_status else "false" }} as is_over,
         {{ unpaid | join("\n           or ") or "false" }} as has_not_paid
  from given
  {%- if has_plans %}
  left join plan_spellings as p on p.plan_key = lower(plan)
  {%- endif %}
)
select * exclude (is_over, has_not_paid),
       case when has_not_paid then 'a trial, or never paid'
            when ended_on < started_on then 'ends before it starts'
            when paid_from > as_of_date() or (paid_from > started_on and ended_on <= paid_from) then 'a trial, or never paid'
            when yearly_amount is null then 'no amount'
            when yearly_amount = 0 then 'free'
            when is_over and ended_on is null then 'over, with no end date'
            when ended_on <= as_of_date() and date_trunc('month', ended_on) = date_trunc('month', paid_from) then 'starts and ends within a month'
            else 'counted' end as outcome
from terms
