select 1 as place, 'The figures at the top and the charts over time end on ' || cast(end_day as text) || ', with the export of ' || min(if(last_day = end_day, export, null))
       || '. Others run to ' || cast(max(last_day) as text) || '.' as gap
from ad_spans
group by end_day
having max(last_day) > end_day
union all
select 2, 'The figures at the top and the charts over time leave out ' || export || ', whose export ends on ' || cast(last_day as text) || ' and would look like a fall.'
from ad_spans
where ends_early
union all
select 3, 'The figures at the top are not compared with the period before, as the export of ' || export || ' only starts on ' || cast(first_day as text) || '.'
from ad_spans
where starts_late and not ends_early
order by 1, 2
