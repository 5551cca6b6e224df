-- Makes private_totals and release_terms. Leaves out the ledger of the budget. Its noise is from random() in floats,
-- which is fast, and not safe for a real release. Only figures that the noise all but never moves can be compared.
--
-- peer: select count(*), round(sum(people) / 1000) from private_totals
-- marketkit: select count(*), round(sum(people) / 1000) from private_totals
-- peer: select named_above, people_noise_scale from release_terms
-- marketkit: select value from release_terms where name in ('named_above', 'people_noise_scale') order by name

create macro laplace(scale) as scale * ln((1 - random()) / (1 - random()));
-- An epsilon of 1, in equal shares for the count, the total and its bound.
set variable scale = 3;

-- Each person counts in one segment, which a hash chooses.
create table people as
select arg_min(segment, hash(person_id, segment)) as segment, arg_min(total, hash(person_id, segment)) as total
from (select person_id, segment, sum(value) as total from 'records/*.csv' group by all)
group by person_id;

-- The bound is twice the highest power of two that clearly many people reach.
create table result.release_terms as
select getvariable('scale') as people_noise_scale, 2 * 2 ** max(bin) as value_max,
       ceil(-getvariable('scale') * ln(1e-6 * (1 + exp(-1 / getvariable('scale'))))) as named_above
from range(40) as bins(bin)
left join (select floor(log2(greatest(abs(total), 1))) as bin, count(*) as people from people group by all) using (bin)
where coalesce(people, 0) + laplace(getvariable('scale')) > 15 * getvariable('scale');

create table noisy as
select segment, round(count(*) + laplace(getvariable('scale'))) as people,
       sum(greatest(least(total, value_max), -value_max)) + laplace(getvariable('scale') * value_max) as total
from people, release_terms
group by segment, value_max;

create table result.private_totals as
select noisy.*, total / people as mean, ln(20) * people_noise_scale as people_margin, people_margin * value_max as total_margin
from noisy, release_terms
where people > named_above;
