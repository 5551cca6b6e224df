select campaign_key, campaign, {{ "cast(channel as text)" if "channel" in sources.messages else "cast(null as text)" }} as channel, action, is_receipt, count(customer_id) as rows_with_a_person
from message_events
where action is not null
group by all
