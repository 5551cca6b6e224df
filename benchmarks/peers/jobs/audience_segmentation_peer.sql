-- Makes people_profiles, audience_members, audience_sizes, audience_overlaps, email_list, google_list and meta_list.
-- Leaves out offers, changes since the last run, and opt-outs other than the column of consent. It knows that phones are British.
--
-- peer: select matched, barred, held_out, reachable from audience_sizes order by audience
-- marketkit: select matched, barred, held_out, reachable from audience_sizes order by audience
-- peer: select count(Email), count(Phone), sum((Phone < '8')::int) from google_list
-- marketkit: select count("Email"), count("Phone"), sum("Phone" < '8') from google_list

create table orders as
select customer_id, min(ordered_at) as occurred_at, sum(amount) as total
from read_csv('orders/*.csv', types = {amount: 'decimal(18, 2)'})
where customer_id is not null
group by customer_id, order_id;
set variable as_of = (select max(occurred_at)::date from orders);

create table result.people_profiles as
with behaviour as (
    select customer_id, occurred_at, 'purchase' as event from orders where total > 0
    union all
    select customer_id, occurred_at, event from 'events/*.csv' where event <> 'purchase'
), engagement as (
    select customer_id, count_if(event = 'purchase') as purchase_count, count_if(event = 'purchase' and age < 180) as purchases_180d,
           min(age) filter (event = 'purchase') as days_since_purchase, max(age) filter (event = 'purchase') as days_since_first_purchase,
           min(age) as days_since_active, count_if(age < 7) as actions_7d, count_if(age < 30) as actions_30d,
           count_if(event = 'view_item' and age < 30) as views_30d,
           max(occurred_at) filter (event = 'add_to_cart' and age < 30) as cart_at, max(occurred_at) filter (event = 'purchase') as bought_at
    from (select *, getvariable('as_of') - occurred_at::date as age from behaviour)
    group by customer_id
)
from 'customers/*.csv'
left join engagement using (customer_id)
left join (select customer_id, sum(total) as net_spend from orders group by customer_id) using (customer_id);

-- A hash of the id holds out the same people in every audience and run.
create table matches as
select customer_id, coalesce(marketing_consent, false) as may_contact, ('0x' || sha256(customer_id)[:8])::bigint < 0.1 * 2 ** 32 as is_held_out,
       unnest(list_filter([
           'everyone',
           if(purchases_180d >= 3, 'regulars', null),
           if(days_since_first_purchase <= 30, 'new_customers', null),
           if(purchase_count >= 2 and days_since_purchase >= 90, 'lapsed', null),
           if(cart_at > coalesce(bought_at, '-infinity'), 'cart_abandoners', null),
           if(views_30d >= 3 and coalesce(days_since_purchase >= 30, true), 'browsers', null)
       ], lambda name: name is not null)) as audience
from people_profiles;

create table result.audience_members as select audience, customer_id, is_held_out from matches where may_contact;

create table result.audience_sizes as
select audience, count(*) as matched, count_if(not may_contact) as barred, count_if(may_contact and is_held_out) as held_out,
       matched - barred - held_out as reachable
from matches
group by audience;

create table result.audience_overlaps as
select a.audience, b.audience as other, count(*) as people from audience_members as a join audience_members as b using (customer_id) group by all;

create view reachable as
select audience, customer_id, lower(trim(email)) as email, '44' || ltrim(replace(phone, ' ', ''), '0') as phone, country, zip
from audience_members join people_profiles using (customer_id)
where not is_held_out;
create table result.email_list as select audience, customer_id, email from reachable;
create table result.google_list as select audience, customer_id, sha256(email) as Email, sha256('+' || phone) as Phone from reachable;
create table result.meta_list as
select audience, customer_id, sha256(email) as email, sha256(phone) as phone, sha256(lower(country)) as country, sha256(lower(replace(zip, ' ', ''))) as zip
from reachable;
