// Budgets that the reader moves. Every return is looked up in what the job worked out.

const sum = (numbers) => numbers.reduce((all, number) => all + number, 0);
const added = (first, second) => first.map((number, index) => number + (second[index] ?? 0));
const cents = (amount) => Math.round(amount * 100) / 100;

// For each draw, by the cubic through the four nearest levels, as the stage's `curve.rs` has it.
function returnsAt({ levels, returns, unit }, spend) {
  const steps = levels.length - 1;
  if (!steps) return [];
  const place = Math.sqrt(Math.max(0, (spend - levels[0]) / (levels[steps] - levels[0]))) * steps;
  const first = Math.min(Math.max(Math.floor(place) - 1, 0), steps - 3);
  const near = [0, 1, 2, 3].map((offset) => first + offset);
  const weights = near.map((own) => near.reduce((all, other) => (other === own ? all : all * (place - other) / (own - other)), unit));
  return returns[0].map((_, draw) => sum(near.map((level, index) => weights[index] * returns[level][draw])));
}

function intervalOf(draws, tail) {
  const sorted = [...draws].sort((a, b) => a - b);
  return [sum(draws) / draws.length, sorted[tail], sorted.at(-1 - tail)];
}

// On the line between the two nearest mixes, with what rounding leaves given to the largest.
function bestMix(mixes, total) {
  const above = mixes.findIndex((mix) => sum(mix) >= total);
  if (above <= 0) return mixes.at(above).map(cents);
  const [low, high] = [mixes[above - 1], mixes[above]];
  const share = (total - sum(low)) / (sum(high) - sum(low));
  const mix = low.map((spend, index) => cents(spend + share * (high[index] - spend)));
  const moves = low.map((spend, index) => high[index] - spend);
  const largest = moves.indexOf(Math.max(...moves));
  mix[largest] = cents(mix[largest] + total - sum(mix));
  return mix;
}

// A row for each date, geo and channel, in whole cents that add up to each channel's spend.
function planLines({ channels, dates, geos }, spends) {
  const cells = channels.map(({ committed, shares }, index) => {
    const free = spends[index] - sum(committed);
    let [share, given] = [0, 0];
    return shares.map((own, cell) => {
      const before = given;
      given = cents(free * (share += own));
      return cents((committed[cell] ?? 0) + given - before);
    });
  });
  const ofGeo = (date, at) => (geo, place) => channels.map((channel, index) => [date, geo, channel.name, cells[index][place * dates.length + at]]);
  return [['date', 'geo', 'channel', 'spend'], ...dates.flatMap((date, at) => geos.flatMap(ofGeo(date, at)))];
}

// Replaces the table in `holder`.
function interactivePlanner(holder, plan) {
  const { planner, rows } = plan;
  const [name, usual, planned, mean, , , note] = plan.shown;
  const [money, figure] = [planned, mean].map((column) => (number) => write(plan.columns[column], number));
  const ranged = ([, lower, upper]) => `${figure(lower)} to ${figure(upper)}`;
  const signed = (text, number) => (number > 0 && /[1-9]/.test(text) ? `+${text}` : text);
  const field = (properties) => make('input', { type: 'number', step: 'any', inputMode: 'decimal', ...properties });
  let spends;

  const lines = planner.channels.map((channel, index) => {
    const [min, max] = [channel.levels[0], channel.levels.at(-1)];
    const shared = { min, max, disabled: min === max };
    const slider = make('input', { type: 'range', step: 'any', ariaLabel: `Move the spend on ${rows[index][name]}`, ...shared });
    const amount = field({ ariaLabel: `Spend on ${rows[index][name]}`, ...shared });
    const [from, to] = channel.seen.map((spend) => `${100 * Math.min(Math.max((spend - min) / (max - min || 1), 0), 1)}%`);
    slider.style.cssText = `--from: ${from}; --to: ${to}`;
    for (const input of [slider, amount]) {
      input.oninput = () => {
        if (Number.isNaN(input.valueAsNumber)) return;
        const spend = input === slider && max - min > 1000 ? Math.round(input.valueAsNumber) : cents(input.valueAsNumber);
        show(spends.with(index, Math.min(Math.max(spend, min), max)), input);
      };
    }
    amount.onchange = () => show(spends);
    const [change, result, range, remark] = ['b', 'b', 'small', 'small'].map((tag) => make(tag));
    const cell = (className, label, ...children) => {
      const own = make('td', { className }, ...children);
      own.dataset.label = label;
      return own;
    };
    const row = make('tr', {}, make('th', { scope: 'row' }, rows[index][name], remark), cell('move', '', slider), cell('number', 'Spend', amount),
      cell('number', 'Against usual', change, make('small', {}, `from ${money(rows[index][usual])}`)), cell('number', plan.columns[mean].label, result, range));
    return { channel, slider, amount, change, result, range, remark, row };
  });

  const cards = ['Spend', plan.columns[mean].label, planner.is_money ? 'Gain over the usual spend' : 'Change from the usual spend'].map((label) => {
    const [value, remark] = [make('b'), make('p', { className: 'note' })];
    return { value, remark, card: make('div', {}, make('p', { className: 'label' }, label), make('p', { className: 'figure' }, value), remark) };
  });
  const reach = [planner.mixes[0], planner.mixes.at(-1)].map(sum);
  const total = field({ min: 0 });
  const status = make('p', { className: 'note', role: 'status' });

  // `typed` is the input that the reader is still using.
  function show(wanted, typed) {
    spends = wanted;
    const draws = lines.map(({ channel }, index) => returnsAt(channel, spends[index]));
    lines.forEach((line, index) => {
      const [spend, before, [lowest, highest]] = [spends[index], rows[index][usual], line.channel.seen];
      const own = draws[index].length ? intervalOf(draws[index], planner.tail) : null;
      const unseen = own && (spend > highest ? 'More than the data has seen' : spend < lowest ? 'Less than the data has seen' : '');
      const share = before ? Math.round(100 * (spend / before - 1)) : null;
      const reason = spend === rows[index][planned] ? rows[index][note] : line.channel.doubt && `in doubt, as ${line.channel.doubt}`;
      for (const input of [line.slider, line.amount]) if (input !== typed) input.value = spend;
      line.slider.ariaValueText = money(spend);
      line.change.textContent = isSet(share) ? signed(`${share}%`.replace('-', '−'), share) : '–';
      [line.result.textContent, line.range.textContent] = own ? [figure(own[0]), ranged(own)] : ['–', ''];
      line.remark.textContent = [unseen, reason && reason[0].toUpperCase() + reason.slice(1)].filter(Boolean).join('. ');
      line.row.className = unseen ? 'unseen' : '';
    });
    const [budget, before] = [cents(sum(spends)), sum(rows.map((row) => row[usual]))];
    const all = draws.reduce(added, planner.usual_returns.map(() => 0));
    const gains = all.map((own, draw) => own - planner.usual_returns[draw] - (planner.is_money ? budget - before : 0));
    const [returns, gain] = [all, gains].map((own) => intervalOf(own, planner.tail));
    const chance = Math.min(Math.max(Math.round(100 * gains.filter((own) => own > 0).length / gains.length), 1), 99);
    const isUsual = gain[2] - gain[1] <= 1e-3 * returns[0];
    const texts = [
      [money(budget), `The usual spend is ${money(before)}`],
      [figure(returns[0]), ranged(returns)],
      [signed(figure(gain[0]), gain[0]), [ranged(gain), planner.is_money && 'after the change in spend', !isUsual && `${chance}% likely to be above 0`].filter(Boolean).join(' · ')],
    ];
    cards.forEach((card, index) => {
      showFigure(card.value, texts[index][0]);
      card.remark.textContent = texts[index][1];
    });
    total.value = budget;
    status.textContent = holder.querySelector('.unseen') ? 'Where the data has never seen such spend, the return rests on the assumed shape of the curve.' : '';
  }

  const form = make('form', { className: 'tools', ariaLabel: 'Best mix' }, make('label', {}, 'Total ', total), make('button', {}, 'Best mix for this total'),
    button('Back to the plan', () => show(rows.map((row) => row[planned]))), button('Download the plan', () => download('Plan', planLines(planner, spends))));
  form.onsubmit = (event) => {
    event.preventDefault();
    const wanted = total.valueAsNumber;
    if (Number.isNaN(wanted)) return;
    show(bestMix(planner.mixes, wanted));
    if (wanted < reach[0] - 0.01 || wanted > reach[1] + 0.01) status.prepend(`This page has the best mix from ${money(reach[0])} to ${money(reach[1])}. For another total, set it in the job. `);
  };
  const heads = ['Channel', 'Blue: spend that the data has seen', 'Spend', 'Against usual', plan.columns[mean].label];
  const head = make('tr', {}, ...heads.map((text, index) => make('th', { scope: 'col', className: index > 1 ? 'number' : '' }, text)));
  const table = make('table', {}, make('thead', {}, head), make('tbody', {}, ...lines.map((line) => line.row)));
  holder.querySelector('.plain')?.remove();
  holder.querySelector('.scroll').replaceWith(make('div', { className: 'planner' },
    make('div', { className: 'totals', ariaLive: 'polite' }, ...cards.map((own) => own.card)), table, form, status));
  show(rows.map((row) => row[planned]));
  // No filter reaches it.
  return () => {};
}
