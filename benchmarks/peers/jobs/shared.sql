-- What runs before every peer.
create schema result;
set search_path = 'main,result';
-- No peer relies on the order of a table's rows, and DuckDB is faster without it.
set preserve_insertion_order = false;

-- The ends of 95% intervals, for a side of -1 or 1: Wilson's of a share, and Byar's of a count.
create macro z() as 1.959963985e0;
create macro share_bound(x, n, side) as
    if(x <= n, (x + z() ** 2 / 2 + side * z() * sqrt(x * (1 - x / n) + z() ** 2 / 4)) / (n + z() ** 2), null);
create macro count_bound(x, side) as
    if(x = 0 and side < 0, 0, (x + (side + 1) / 2) * power(1 - 1 / (9 * (x + (side + 1) / 2)) + side * z() / 3 / sqrt(x + (side + 1) / 2), 3));

-- An analyst writes rules for the tags that their own files have.
create macro channel_of(medium) as
    case medium when 'cpc' then 'Paid Search' when 'paid_social' then 'Paid Social' when 'paid_video' then 'Paid Video'
                when 'display' then 'Display' when 'organic' then 'Organic Search' when 'email' then 'Email'
                when '(none)' then 'Direct' end;

-- A pause of over half an hour starts a session.
create macro in_sessions(events) as table
select *, count_if(starts_session) over (in_order rows unbounded preceding)::int as session_number
from (
    select *, coalesce(occurred_at - lag(occurred_at) over in_order > interval 30 minutes, true) as starts_session,
           row_number() over in_order as position
    from query_table(events)
    window in_order as (partition by customer_id order by occurred_at, event)
)
window in_order as (partition by customer_id order by position);
