// A figure's rows under the page's filter. Unfiltered, this gives what summary.rs gives.

const DAY = 86400000;
const dayOf = (text) => (text ? Date.parse(text.slice(0, 10)) / DAY : NaN);
const dateOf = (day) => new Date(day * DAY).toISOString().slice(0, 10);
const isSet = (value) => value !== null && value !== undefined;
const counted = (count, noun) => `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;

function write(column, cell) {
  if (typeof cell !== 'number') return cell ?? '–';
  const { prefix, suffix, scale, decimals, grouped } = column.style;
  const size = Math.round(Math.abs(cell) * scale * 10 ** decimals) / 10 ** decimals;
  const digits = size.toFixed(decimals);
  const whole = grouped ? digits.replace(/^\d+/, (start) => start.replace(/\B(?=(\d{3})+$)/g, ',')) : digits;
  return `${cell < 0 && size > 0 ? '−' : ''}${prefix}${whole}${suffix}`;
}

function groupBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}

function total({ groups, sums, ratios }, rows) {
  const sum = (own, column) => own.reduce((all, row) => all + row[column], 0);
  const row = rows[0].map((cell, column) => {
    if (rows.length === 1 || groups.includes(column)) return cell;
    const filled = sums.includes(column) ? rows.filter((own) => isSet(own[column])) : [];
    return filled.length ? sum(filled, column) : null;
  });
  for (const [ratio, of, per] of ratios) {
    const both = rows.filter((own) => isSet(own[of]) && isSet(own[per]));
    row[ratio] = sum(both, per) ? sum(both, of) / sum(both, per) : null;
  }
  return row;
}

// The first and the last day that both the data and the filter have.
const range = ({ days }, filter) => [Math.max(days.first, filter.from ?? -Infinity), Math.min(days.last, filter.to ?? Infinity)];

const between = (plan, rows, first, last) => rows.filter((row) => dayOf(row[plan.date]) >= first && dayOf(row[plan.date]) <= last);

function ofChannels(plan, filter) {
  const isChosen = (row) => filter.channels.has(write(plan.columns[plan.channel], row[plan.channel]));
  return filter.channels && isSet(plan.channel) ? plan.rows.filter(isChosen) : plan.rows;
}

function summarise(plan, filter) {
  const { groups, order: x, every } = plan.summing;
  let rows = ofChannels(plan, filter);
  if (plan.days && (every || filter.hasDates)) {
    const [first, last] = range(plan, filter);
    rows = between(plan, rows, first, last);
    if (every) {
      const start = (row) => last - (Math.floor((last - dayOf(row[x])) / every) + 1) * every + 1;
      rows = rows.filter((row) => start(row) >= first || last - first < every);
      rows = rows.map((row) => row.map((cell, column) => (column === x ? dateOf(Math.max(start(row), first)) : cell)));
    }
  }
  if (!groups) return rows.map((row) => total(plan.summing, [row]));
  if (isSet(x)) rows = [...rows].sort((a, b) => (isSet(a[x]) - isSet(b[x])) || (a[x] > b[x]) - (a[x] < b[x]));
  const members = groupBy(rows, (row) => JSON.stringify(groups.map((column) => row[column])));
  return [...members.values()].map((own) => total(plan.summing, own));
}

// A figure's row, the one before it if the data has that, and what they cover.
function latest(plan, filter) {
  const { period } = plan.summing;
  if (!period || !plan.days) {
    const [before, now] = [undefined, undefined, ...summarise(plan, filter)].slice(-2);
    const names = isSet(plan.x) ? [now, before].filter(isSet).map((row) => write(plan.columns[plan.x], row[plan.x])) : [];
    return [now, before, names.join(', against ')];
  }
  const [{ first, gap }, [from, last]] = [plan.days, range(plan, filter)];
  const length = filter.hasDates ? last - from + 1 : period;
  const sum = (start) => {
    const rows = between(plan, ofChannels(plan, filter), start, start + length - 1);
    return rows.length ? total(plan.summing, rows) : undefined;
  };
  const start = last + 1 - length;
  const before = first < start - length + gap && length % gap === 0 ? sum(start - length) : undefined;
  const days = filter.hasDates ? length : Math.min(period, last - first + gap);
  const span = days % 7 === 0 && days > 7 ? counted(days / 7, 'week') : counted(days, 'day');
  const covered = !filter.hasDates ? `Last ${span}` : length > 0 ? `${dateOf(from)} to ${dateOf(last)}` : 'No such days';
  return [sum(start), before, before ? `${covered}, against the ${span} before` : covered];
}

// Its sign, and how it is written.
function change(column, now, before) {
  const isShare = column.style.suffix === '%';
  if (typeof now !== 'number' || typeof before !== 'number' || (!isShare && before <= 0)) return [0, ''];
  const size = isShare ? now - before : now / before - 1;
  const tenths = Math.round(Math.abs(size) * 1000);
  const sign = tenths ? Math.sign(size) : 0;
  const digits = (tenths / 10).toLocaleString('en-US', { minimumFractionDigits: 1 });
  return [sign, `${['▼ ', '', '▲ '][sign + 1]}${digits}${isShare ? ' points' : '%'}`];
}
