with today as (select audience, customer_id from audience_members where not is_holdout),
earlier as (select audience, customer_id from audience_members snapshot as of 'previous' where not is_holdout)
select audience, customer_id, 'entered' as change from (select * from today except select * from earlier)
union all
select audience, customer_id, 'left' from (select * from earlier except select * from today)
order by audience, change, customer_id
