with fit as (
  select (select count(*) from verdict where stops_advice) = 0 as is_trusted,
         min(date) as first_day,
         coalesce(date(min(if(is_future, date, null)) - interval '1 day'), max(date)) as last_day,
         max(if(role = 'kpi', name, null)) as kpi,
         (select count(*) from fit_diagnostics where name = 'kpi_is_money' and value = 1) > 0 as is_money
  from media_calendar
)
select r.channel, r.spend,
       if(f.is_trusted and r.is_measurable, r.mean, null) as roas,
       if(f.is_trusted and r.is_measurable, r.lower, null) as lower,
       if(f.is_trusted and r.is_measurable, r.upper, null) as upper,
       f.first_day, f.last_day, if(f.is_money, null, f.kpi) as unit, if(f.is_trusted, r.reason, null) as note
from channel_roi as r
cross join fit as f
union all
select null, null, null, null, null, null, null, null,
       if(stops_advice, 'No figure is shown, since the model fails its test of ', 'The model has a caution in its test of ') || test || '. ' || detail
from verdict
where result <> 'passed'
union all
select null, null, null, null, null, null, null, null,
       'To compare them, give what one unit of ' || kpi || ' is worth as `value` in the job. If it is money already, that is 1.'
from fit
where not is_money
