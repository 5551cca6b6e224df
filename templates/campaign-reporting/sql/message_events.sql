select coalesce(lower(campaign), '') as campaign_key,
       case
         when regexp_like(lower(event), '^((e-?mail|sms|push|message)[ _])?(send|sent|delivered|delivery|received)([ _](e-?mail|sms|push))?$') then 'send'
         when regexp_like(lower(event), '^((e-?mail|sms|push|message)[ _])?open(ed)?([ _](e-?mail|push))?$') then 'open'
         when regexp_like(lower(event), '^((e-?mail|sms|push|message|link)[ _])?click(ed)?([ _](e-?mail|sms|link))?$') then 'click'
         when regexp_like(lower(event), '^(conversion|converted|convert|purchased?|order|placed[ _]order|order[ _]completed)$') then 'conversion'
       end as action,
       regexp_like(lower(event), 'deliver|received') as is_receipt,
       date(occurred_at) as first_day,
       m.*
from messages as m
