-- One query on each line, on the tables of sql_tables.rs. Each must give what DuckDB gives.
-- Subqueries that use the outer query
select id from t where exists (select 1 from u where u.k = t.k and u.x > t.x)
select id from t where not exists (select 1 from u where u.k = t.k and u.g = 1)
select id, x in (select x from u where u.g = t.g), x not in (select k from u where u.k = t.k), k in (select k from u where u.id < t.id) from t
select id, (select count(*) from u where u.k = t.k), (select sum(m) from u where u.k = t.k and u.d < t.d), (select count(x) + 1 from u where u.g is not distinct from t.g) from t
select id, (select s from u where u.g = t.g order by d desc, id limit 1), (select id from u where u.k = t.k order by id limit 1 offset 1) from t
select id from t a where x > (select avg(x) from t b where b.g = a.g)
select id, (select max(x) - t.x from u where u.g = t.g), (select count(*) from u where u.k = t.k having count(*) > 2) from t
select g, count(*), (select max(x) from u where u.g = t.g) from t group by g having count(*) > (select count(*) from u where u.g = t.g)
select g, sum((select count(*) from u where u.k = t.k)), count(*) filter (where exists (select 1 from u where u.x = t.x)) from t group by g
select exists (select 1 from u where u.x = t.x) as seen, count(*) from t group by 1
select id from t where exists (select 1 from u where u.k = t.k and exists (select 1 from t v where v.g = u.g and v.x = t.x + 1))
select id from t where g = 0 or exists (select 1 from u where u.x = t.x union all select 1 from u where u.k = t.x)
select id, (select max(n) from (select k, count(*) n from u group by k) c where c.k <= t.k), (select distinct g from u where u.g = t.g) from t
select id, (select id from u where u.g = t.g qualify row_number() over (order by x, id) = 1) from t
select t.id, best.id, best.x from t, lateral (select id, x from u where u.g = t.g order by x desc, id limit 2) best
select t.id, n.total from t left join lateral (select sum(x) as total from u where u.k = t.k group by k) n on true
select id from t where x = any (select x from u)
-- Clauses
select distinct on (g) g, id, x from t order by g, x desc, id
select distinct on (g, k > 2) id from t order by d, id limit 4
select g, k, sum(x) from t group by all order by all
select s, x from t order by all desc
select x from t union select k from u order by all
select g, k, sum(m), count(*), grouping(g, k), grouping(k) from t group by rollup (g, k)
select g, k, avg(x), count(distinct s) from t group by cube (g, k) having count(*) > 1
select g, k, s, sum(x) from t group by s, grouping sets ((g), (k), ())
select coalesce(s, 'all') as name, sum(x) from t group by rollup (s) order by grouping(s), s
select * replace (x + 1 as x) rename (g as kind) from t
select id, x from t union all by name select k, id from u
from t where x > 10
select id, x, from t order by x, id offset 1 rows fetch first 5 rows only
select id from t semi join u using (k)
select id from t anti join u on t.k = u.k and t.x < u.x
with a as (select g, sum(x) as x from t group by g) select p.g, q.g from a p join a q on p.x < q.x
-- Pivots
pivot (select g, k, x from t) on k using sum(x)
pivot t on g in (0, 1, 7) using sum(m) as total, count(*) as n group by k order by k
with c as (select s, g from t) pivot c on s
select * from (select k, g, x from t) pivot (max(x) for g in (0 as a, 1 as b))
select * from (pivot t on g using round(avg(x), 1) group by k) where k > 1
unpivot (select id, x, k from t) on x, k into name measure value amount
unpivot (select id, g, x, k from t) on columns(* exclude (id))
select * from (select id, x, m from t) unpivot include nulls (amount for measure in (x, m))
-- Series and lists
select * from generate_series(1, 10, 3)
select n from range(5, 0, -2) r(n)
select day, count(id) from generate_series(date '2024-01-01', date '2024-01-09', interval 1 day) days(day) left join t on d = day group by 1
select * from generate_series(date '2024-01-31', date '2024-05-01', interval '1 month')
select * from generate_series(timestamp '2024-01-01', timestamp '2024-01-01 02:00', interval 30 minute)
select * from generate_series((select min(k) from t), (select max(k) from t))
select id, unnest(generate_series(1, k)) as n from t
select id, n from t, generate_series(g, k) r(n)
select id, part from t cross join unnest(string_split(s, '.')) p(part)
select id, n from t left join unnest(range(k)) r(n) on true
select trim(unnest(['a ', 'b'])), 1
select id, string_split(s, 'b')[1], string_split(s, 'b')[-1], string_split(s, 'b')[3], len(string_split(s, '.')), t.s[2], s[2:3], s[:-2], range(k)[2:4] from t
select id, list_contains(range(k), g), array_to_string(list_sort([x, k, g]), '-'), list_sort(list_distinct([g, k])), g in (1, 2), x = any ([1, 2]) from t
-- As-of and range joins
select t.id, u.id from t asof join u on t.g = u.g and t.id >= u.id
select t.id, u.id from t asof left join u on t.id > u.id
select t.id, u.id from t asof left join u on u.id >= t.x and t.k = u.k
select t.id, u.id from t asof join u on t.g = u.g and t.x < u.id
select g, id, u.x from t asof join u using (g, id)
select t.id, u.id from t join u on t.m between u.m and u.m + 2
select t.id, u.id from t left join u on u.d > t.d and u.d <= t.d + 2
select t.id, u.id from t, u where t.x > u.x + 25
select t.id, u.id from t full join u on t.f >= u.f and t.f < u.f + 3
select t.id, u.id from t cross join u where u.id between t.id - 1 and t.id + 1 and t.g <> u.g
-- Aggregates
select g, arg_max(s, id), arg_min(x, id), max_by(d, id) filter (where k > 3), count_if(x > 5), mode(g), product(sign(x)) from t group by g
select arg_max(s, id), count_if(x > 5), corr(x, f), string_agg(s, '|' order by id), list(x order by id), quantile_disc(x, 0.3), mode(id * 0), count(distinct k) from t
select k, string_agg(s, ', ' order by id desc), string_agg(distinct s, '' order by s), list(x order by id), list(distinct g order by g), array_agg(id order by id) filter (where x > 15) from t group by k
select k, first(x order by id), last(s order by id), any_value(x order by id desc), first(id order by d desc, id) filter (where g = 1) from t group by k
select g, corr(x, f), covar_pop(x, k), covar_samp(m, k), regr_slope(f, x), regr_intercept(f, x), regr_r2(f, x) from t group by g
select g, quantile_disc(x, 0.5), quantile_disc(d, 0.9), percentile_disc(0.25) within group (order by m desc), median(x), count(distinct (k, s)), count(distinct x) filter (where k > 2) from t group by g
select g, string_agg(s, '>'), first(x) from (select * from t order by id) group by g
-- Windows
select id, lag(x ignore nulls) over w, lead(s, 2 ignore nulls) over w, last_value(x ignore nulls) over w, first_value(k ignore nulls) over w, nth_value(m, 2 ignore nulls) over w from t window w as (partition by g order by id)
select id, median(x) over (partition by g), count(distinct k) over (partition by g), stddev_pop(f) over (), arg_max(s, id) over (partition by k), bool_or(x > 15) over (partition by k) from t
select id, median(x) over w, count(distinct k) over w, string_agg(s, '-') over w, count_if(x > 0) over w, corr(x, id) over w from t window w as (order by id rows between 4 preceding and 1 preceding)
select id, rank() over (order by x), sum(x) over (order by k), first(x) over (partition by g order by id) from t
-- Numbers and casts
select id, m::int, f::bigint, (x / 2)::int, x // 4, x ^ 2, 2 * x ** 2, f % 3, round_even(m, 1), trunc(m, 1), log(abs(x) + 1), log(2, k + 1), 1_000 + x from t
select '2.5'::int, try_cast('x' as int), 'yes'::boolean, try_cast('maybe' as boolean), 2.5::int, 2.5::double::int, ' 12 '::bigint, '1e3'::double
-- Text
select id, substr(s, x), substr(s, k - 3, g + 1), substr(s, 3, -2), left(s, k - 2), right(s, k - 2), split_part(s, 'b', g - 1), split_part(s, '', 2), replace(s, left(s, 1), '$1') from t
select id, lpad(s, k::int, 'xy'), rpad(s, 3, '.'), repeat(s, g), reverse(s), translate(s, 'abc', 'x'), concat_ws('-', s, x, d), 'n' || x + 1, md5(s), sha256(s), levenshtein(s, 'abc'), strpos(s, right(s, 1)) from t
select strip_accents('Müller café'), url_decode('a%20b%C3%A9'), chr(65), regexp_extract('é_a1', '\w+'), regexp_replace('a1 b22', '[^\d\s]', '', 'g')
select id, regexp_matches(s, '^a'), regexp_matches(s, '^a', 'i'), regexp_full_match(s, 'a.'), s ~ 'b', s !~ 'b', s similar to '.*c', regexp_extract(s, '(a)(.)', 2), regexp_extract(s, 'b.'), regexp_replace(s, '(a)|z', '<\1$>'), regexp_replace(s, '[a-z]', '*', 'g'), regexp_extract_all(s, '[a-z]'), regexp_split_to_array(s, '\.') from t
select t.id, u.id from t join u on t.s like '%' || u.s || '%' and regexp_matches(t.s, u.s) and t.id < 5
select j ->> 'a', j ->> '$.b.c[1]', j -> 'b' ->> 'c', j -> 'a', json_extract_string(j, '$."d e"'), json_extract(j, '$.n')::double, json_array_length(j, '$.b.c'), json_keys(j), j::json ->> 'none', json_valid(j) from (values ('{"a": "x", "b": {"c": [1, "two"]}, "d e": null, "n": "2.5"}'), ('{}'), (null)) v(j)
select count(*) from (values ('{"a": "x"}')) v(j) where j ->> 'a' = 'x'
-- Dates
select id, dayname(d), monthname(d), dayofweek(d), isodow(d), week(d), yearweek(d), dayofyear(d), last_day(d), make_date(2024, g + 1, k + 1), epoch(d), time_bucket(interval 2 week, d), time_bucket(interval 2 month, d) from t
select id, date_diff('week', d, date '2024-01-17'), datediff('month', d, date '2024-01-17'), date_sub('month', d, date '2024-02-29'), date_sub('day', d + interval 5 hour, timestamp '2024-01-17'), date_diff('hour', d, timestamp '2024-01-17 10:30') from t
select id, d + interval (k) day, d + k * interval 1 month, d - to_days(x::int), date_add(d, interval '1 day 2 hours'), d + '3 days'::interval, time_bucket(interval 15 minute, d + interval (x) minute) from t
select id, gap, gap > interval 3 day, gap < interval '1 month', epoch(gap) / 3600, extract(day from gap), extract(hour from gap), gap / 2, -gap from (select id, d + interval (x) hour - timestamp '2024-01-17' as gap from t)
select g, round(epoch(avg(gap))), max(gap), median(gap) from (select g, d + interval (x) hour - timestamp '2023-01-17' as gap from t) group by g
select strptime('31/01/2025 09:30', '%d/%m/%Y %H:%M'), strptime('Mar 2025', '%b %Y'), try_strptime('x', '%Y'), strftime(timestamp '2025-01-02 03:04:05.678', '%f %g %-d %G-%V'), epoch_ms(1735689600123), epoch_ms(timestamp '2025-01-01'), timestamptz '2025-01-01 02:00:00+00:00' at time zone 'America/New_York'
select id, floor(x * 49 / 49), round(x / 20, 1), round(14.35e0, 1), round(k / 8, 2) from t
-- Lists of quantiles, and aggregates over all rows
select g, quantile_cont(x, [0.25, 0.5]), quantile_disc(s, [0.1, 1]) from t group by g
select quantile_cont(x, [0.25, 0.5]), list(distinct g order by g), product(sign(x)), mode(id * 0), string_agg(distinct s, '' order by s), sum(distinct k) from t
-- DuckDB's short forms
select id, s.upper().replace('A', '_').length(), t.m.round(1), (x + 1).abs(), 1 + range(k).len(), string_split(s, '.')[1].upper(), 'b' in s, g in [0, 2], x notnull from t
select g, avg(x).round(2), count(*) filter (k > 2), count() from t group by g
select id, list_transform(range(k), lambda n: n * 2), list_filter(string_split(s, 'b'), lambda p: p <> ''), [1 for n in range(k)], [upper(p) for p in string_split(s, '.') if p like '%c'] from t
select count(*) - count(columns(*)), max(columns('^[xk]$')) from t
select id, format('{:,.1f}% {} {{}} {:>5}|{:4}|{:04d}', f * 99, id, s, s, x), printf('%5s|%-5s|%04d|%,d|%.2f%%', s, s, x, id * 1000, f), position('b' in s), d < coalesce(null, 'infinity'::date) from t
select j ->> '$.a[*].b', json_exists(j, '$.a'), jaro_winkler_similarity('martha', 'marhta') from (values ('{"a": [{"b": 1}, {"c": 2}, {"b": "x"}]}'), ('{}'), (null)) v(j)
-- Conditions that read no column
select count(*), max(t.id) from t left join u on 1 = 0 where (select max(x) from u) > 0 and 2 > 1
select g, count(*) from t where 1 = 0 group by rollup (g)
