{%- set fields = sources.leads -%}
{%- set profiles = "lead_profiles" if "companies" in sources else "merged_leads" -%}
{%- set has_early = "activities" in sources and "created_at" in fields -%}
{%- if has_early -%}
-- Only a lead's first week counts, since later activity may follow from the sale.
with early as (
  select l.lead_id, count(*) as activities, sum(regexp_like(lower(a.activity), 'demo|trial|pric')) as buying_signs
  from {{ profiles }} as l
  join lead_activities as a on a.lead_id = l.lead_id
  where a.occurred_at < l.created_at + interval '7 days'
  {%- if "converted_at" in fields %} and (l.converted_at is null or a.occurred_at < l.converted_at){% endif %}
  group by l.lead_id
)
{% endif -%}
{%- if "created_at" in fields -%}
select l.* exclude (converted),
       {%- if has_early %}
       coalesce(e.activities, 0) as first_week_activities, coalesce(e.buying_signs, 0) as first_week_buying_signs,
       e.lead_id is not null as in_activities,
       {%- endif %}
       -- A young lead has no label, even if it has converted: keeping only the quick wins would flatter the rate.
       if(l.created_at + {{ plain.outcome_within | interval }} > interval_end(), null, l.converted{{ " and coalesce(l.converted_at < interval_end(), true)" if "converted_at" in fields else "" }}) as converted
from {{ profiles }} as l
{%- if has_early %}
left join early as e on e.lead_id = l.lead_id
{%- endif %}
{%- else -%}
select * from {{ profiles }}
{%- endif %}
