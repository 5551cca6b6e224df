{%- set fields = sources.leads -%}
{%- set by_points = "case when t.points >= $hot_points then 'hot' when t.points >= $warm_points then 'warm' else 'cold' end" -%}
{%- if "converted" in fields or "converted_at" in fields or "status" in fields -%}
select l.lead_id, cast(round(coalesce(100 * p.probability, t.points)) as bigint) as score,
       case when p.probability is null then {{ by_points }}
            when p.probability >= $hot_odds * u.odds * (1 - p.probability) then 'hot'
            when p.probability >= $warm_odds * u.odds * (1 - p.probability) then 'warm'
            else 'cold'
       end as tier,
       p.probability, t.points, coalesce(p.reasons, t.reasons) as reasons, t.reasons as point_reasons, l.converted
from merged_leads as l
join lead_points as t on t.lead_id = l.lead_id
join lead_probabilities as p on p.lead_id = l.lead_id
cross join usual_odds as u
{%- else -%}
select l.lead_id, cast(round(t.points) as bigint) as score, {{ by_points }} as tier,
       cast(null as double) as probability, t.points, t.reasons, t.reasons as point_reasons, l.converted
from merged_leads as l
join lead_points as t on t.lead_id = l.lead_id
{%- endif %}
order by lead_id
