{%- set fields = sources.events -%}
{%- set column = "event" if "event" in fields else "kind" if "kind" in fields else "" -%}
{%- set name = "replace(lower(" ~ column ~ "), ' ', '_')" if column else "" -%}
{%- set is_refund = name ~ " in ('refund', 'order_refunded')" if name else "" -%}
{%- set log = "identified_events" if "anonymous_id" in fields and "customer_id" in fields else "events" -%}
