"""Makes touch_credit, channel_credit and weekly_credit under ten models, journey_paths and removal_effects.

Leaves out credit by campaign, unattributed conversions, the chain's bootstrap, and the models' accuracy and comparison.
A touch has one row, with a column for each model. Markov's credit for touches is not fitted to add up to that for
channels, and Shapley smooths towards the overall rate.

peer: select sum(value) from channel_credit where model not in ('markov', 'shapley') and channel = 'Email'
marketkit: select sum(value) from channel_credit where model not in ('markov', 'shapley') and channel = 'Email'
peer: select removal_effect from removal_effects order by channel
marketkit: select removal_effect from removal_effects order by channel
"""

from math import comb

import duckdb
import numpy as np
from attribution_duckdb import MODELS, TOUCH_CREDIT
from numpy.typing import NDArray

ALL_MODELS = ", ".join([*MODELS, "last_non_direct", "j_shaped", "inverse_j", "markov", "shapley"])
JOURNEYS = f"""
create table touches as select customer_id, touched_at, channel_of(medium) as channel from 'touches/*.csv';
-- A refund has its sale's id, and one in full undoes it.
create table conversions as
select conversion_id, customer_id, min(converted_at) as converted_at, sum(value)::double as value
from read_csv('conversions/*.csv', types = {{value: 'decimal(18, 2)'}})
group by all
having sum(value) > 0;
create table links as {TOUCH_CREDIT};

create table result.journey_paths as
with unused as (
    select t.*, converted_at,
           date_diff('second', touched_at, max(touched_at) over (partition by t.customer_id, converted_at))
           // (30 * 86400) as period
    from touches as t
    asof left join conversions as c on c.customer_id = t.customer_id and touched_at <= converted_at
    where converted_at is null or touched_at < converted_at - interval 30 days
), journeys as (
    select list(channel order by touched_at, channel) as path, 1 as converted from links group by conversion_id
    union all
    select list(channel order by touched_at, channel), 0 from unused group by customer_id, converted_at, period
)
select path, sum(converted)::bigint as conversions, count(*) as journeys from journeys group by path
"""
CREDIT = f"""
create macro shaped(is_first, is_last, touches, head, tail) as
    case when touches = 1 then 1 when touches = 2 then (head * is_first + tail * is_last) / (head + tail)
         when is_first + is_last = 0 then (1 - head - tail) / (touches - 2) else head * is_first + tail * is_last end;

create table result.touch_credit as
with placed as (
    select *, bit_or(bit) over journey as mask, count(*) over journey as touches,
           count(*) over (partition by conversion_id, channel) as repeats,
           (row_number() over (journey order by channel = 'Direct', touched_at desc, channel desc) = 1)::double
           as last_non_direct
    from links join removal_effects using (channel)
    window journey as (partition by conversion_id)
)
select conversion_id, channel, touched_at, value, {", ".join(MODELS)}, last_non_direct,
       shaped(first_touch, last_touch, touches, 0.2e0, 0.6e0) as j_shaped,
       shaped(first_touch, last_touch, touches, 0.6e0, 0.2e0) as inverse_j,
       removal_effect / repeats / sum(removal_effect / repeats) over (partition by conversion_id) as markov,
       share / repeats as shapley
from placed join shapley_shares using (mask, bit);

create table result.weekly_credit as
select model, channel, date_trunc('week', converted_at) as week, sum(share) as conversions, sum(share * value) as value
from (select t.*, converted_at from touch_credit as t join conversions using (conversion_id))
unpivot (share for model in ({ALL_MODELS}))
group by all;

create table result.channel_credit as
select model, channel, sum(conversions) as conversions, sum(value) as value
from weekly_credit
where model <> 'markov'
group by all
union all
select 'markov', channel, share * conversions, share * value
from (select channel, removal_effect / sum(removal_effect) over () as share from removal_effects),
     (select sum(linear) as conversions, sum(linear * value) as value from links)
"""


def removal_effects(moves: NDArray[np.float64]) -> list[float]:
    """The rows are the channels and then the start; the columns the channels, conversion and loss."""
    chances, count = moves / moves.sum(axis=1, keepdims=True), len(moves) - 1

    def converting(kept: list[int]) -> float:
        onward = np.linalg.solve(np.eye(len(kept)) - chances[np.ix_(kept, kept)], chances[kept, count])
        return float(chances[count, kept] @ onward)

    whole = converting(list(range(count)))
    return [1 - converting([own for own in range(count) if own != gone]) / whole for gone in range(count)]


def shapley_shares(worth: list[float], mask: int) -> list[tuple[int, int, float]]:
    bits = [1 << place for place in range(mask.bit_length()) if mask >> place & 1]
    parts = [(part, comb(len(bits) - 1, part.bit_count())) for part in range(mask) if part & mask == part]
    gains = [sum((worth[part | bit] - worth[part]) / ways for part, ways in parts if not part & bit) for bit in bits]
    values = np.maximum(gains, 1e-12)
    return [(mask, bit, float(share)) for bit, share in zip(bits, values / values.sum(), strict=True)]


def main() -> None:
    duckdb.execute(JOURNEYS)
    paths = duckdb.execute("from journey_paths").fetchall()
    channels = sorted({channel for path, _, _ in paths for channel in path})
    count = len(channels)
    moves, sets = np.zeros((count + 1, count + 2)), np.zeros((1 << count, 2))
    for path, conversions, journeys in paths:
        states = [channels.index(channel) for channel in path]
        for before, after in zip([count, *states], states, strict=False):
            moves[before, after] += journeys
        moves[states[-1], count:] += conversions, journeys - conversions
        sets[sum(1 << state for state in set(states))] += conversions, journeys
    rate = sets[:, 0].sum() / sets[:, 1].sum()
    worth = [0.0, *((sets[1:, 0] + 10) / (sets[1:, 1] + 10 / rate)).tolist()]
    effects = zip(channels, (1 << place for place in range(count)), removal_effects(moves), strict=True)
    shares = [row for mask in range(1, 1 << count) for row in shapley_shares(worth, mask)]
    # As text, since so few rows are not worth importing pandas for.
    duckdb.execute(f"""
        create table result.removal_effects (channel text, bit int, removal_effect double);
        insert into removal_effects values {", ".join(map(str, effects))};
        create table shapley_shares (mask int, bit int, share double);
        insert into shapley_shares values {", ".join(map(str, shares))};
        {CREDIT}""")
