-- Add a name here if your file has another. Those with two meanings, such as `biannual` and `bimonthly`, are left out on purpose.
with units (times_a_year, names) as (
  values (365, 'day days daily d'),
         (52, 'week weeks weekly wk w wöchentlich'),
         (26, 'fortnight fortnightly'),
         (12, 'month months monthly mo mon mth m monthtomonth monat monate monatlich mois mensuel mes meses mensual mensal'),
         (4, 'quarter quarters quarterly qtr q quartal vierteljährlich trimestriel trimestral'),
         (2, 'halfyear halfyearly semiannual semiannually halbjährlich semestriel semestral'),
         (1, 'year years yearly annual annually annum yr y jahr jahre jährlich an annuel año anual')
), given as (
  -- `Every 3 months` has the count 3 and the name `months`.
  select billing_interval, coalesce(try_cast(regexp_extract(billing_interval, '[0-9]+') as integer), 1) as times,
         regexp_replace(lower(billing_interval), '^(every|per|billed|p|/)?\s*[0-9]*|[\s_()-]', '', 'g') as name
  from (select distinct "interval" as billing_interval from subscriptions where "interval" is not null)
)
select billing_interval, min(times_a_year / nullif(times, 0)) filter (where name <> '' and contains(concat(' ', names, ' '), concat(' ', name, ' '))) as times_a_year
from given
cross join units
group by billing_interval
