{%- set fields = sources.leads -%}
select *{{ " exclude (converted)" if "converted" in fields else "" }},
       {%- if "email" in fields and "domain" not in fields %}
       nullif(split_part(email, '@', 2), '') as domain,
       {%- endif %}
       {%- if "converted" in fields %}
       -- In a column that never says no, an empty cell does.
       coalesce(converted, if((select sum(not converted) = 0 from leads), false, null)) as converted
       {%- elif "converted_at" in fields %}
       converted_at is not null as converted
       {%- elif "status" in fields %}
       case when regexp_like(lower(status), 'lost|unqualified|disqualified|not.?converted|not.?won|unconverted|junk|dead') then false
            when regexp_like(lower(status), '\bwon\b|_won|closedwon|converted|^customer$|^(paid|sold)$|payment.?(done|received|complete)|evangelist') then true
            {%- if "created_at" in fields %}
            else false
            {%- endif %}
       end as converted
       {%- else %}
       cast(null as boolean) as converted
       {%- endif %}
from leads
