// A figure's rows as plotly.js traces.

const [GREY, ...PALETTE] = document.body.dataset.palette.split(' ');
const [INK, MUTED, GRID] = ['#1d2733', '#55616e', '#e6ebf1'];
const FONT = { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED };

// Plotly reads tags and entities in any text.
const plain = (text) => String(text).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
const distinct = (rows, column) => [...new Set(rows.map((row) => row[column]))];

// In up to `maxLines` lines of about `width` letters.
function wrapped(text, width, maxLines) {
  const lines = text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{${width}}`, 'gsu')) ?? [''];
  return lines.slice(0, maxLines).map(plain).join('<br>') + (lines.length > maxLines ? '…' : '');
}

const colourOf = (plan, name) => plan.colours.find((own) => own[1] === name)?.[0];
const textOf = (plan, row, column) => write(plan.columns[column], row[column]);
const scaled = (plan, column) => (row) => (isSet(row[column]) ? row[column] * plan.columns[column].style.scale : null);

function hover(plan, row, measure) {
  const isGroup = (column) => [plan.x, plan.series].includes(column) || (plan.y.includes(column) && !plan.measures.includes(column));
  const name = plan.shown.filter(isGroup).map((column) => textOf(plan, row, column)).join(' · ');
  const isShown = (column) => !isGroup(column) && isSet(row[column]) && (column === measure || !plan.measures.includes(column));
  const lines = plan.shown.filter(isShown).map((column) => wrapped(`${plan.columns[column].label}: ${textOf(plan, row, column)}`, 44, 4));
  return [`<b>${wrapped(name, 44, 3)}</b>`, ...lines].join('<br>');
}

// Each line or set of bars, with its name, colour, rows and column.
function seriesOf(plan, rows) {
  if (isSet(plan.series)) {
    const named = [...groupBy(rows, (row) => textOf(plan, row, plan.series))];
    return named.map(([name, own]) => ({ name, colour: colourOf(plan, name) ?? PALETTE[0], rows: own, y: plan.y[0] }));
  }
  // Of two bars side by side, the first is what the second is compared with.
  const colours = plan.kind === 'bar' && plan.y.length === 2 && !plan.stacked ? [GREY, PALETTE[0]] : PALETTE;
  return plan.y.map((y, index) => ({ name: plan.columns[y].label, colour: colours[index % colours.length], rows, y }));
}

function numberAxis(column, more) {
  const { prefix, suffix, grouped } = column.style;
  const ticks = { tickprefix: plain(prefix), ticksuffix: suffix, exponentformat: grouped ? 'B' : 'none', separatethousands: grouped };
  return { type: 'linear', gridcolor: GRID, zerolinecolor: '#b9c3cf', automargin: true, nticks: 6, tickangle: 0, ticklabelstandoff: 4, ...ticks, ...more };
}

// Categories stand at 0, 1, 2 and so on, so that no name is read as a number or a date.
function categoryAxis(column, values, letters, more) {
  const ticktext = values.map((value) => wrapped(write(column, value), letters, 2));
  const ticks = { tickvals: values.map((_, index) => index), ticktext, ticklabelstandoff: 6, tickfont: { color: INK } };
  return { type: 'linear', showgrid: false, zeroline: false, automargin: true, ...ticks, ...more };
}

function errorBars(plan, { rows, y, colour }) {
  if (!isSet(plan.lower)) return undefined;
  const distance = (end) => rows.map((row) => (isSet(row[end]) ? Math.abs(scaled(plan, end)(row) - scaled(plan, y)(row)) : 0));
  const color = plan.kind === 'bar' ? INK : colour;
  return { type: 'data', array: distance(plan.upper), arrayminus: distance(plan.lower), color, thickness: 1.5, width: 3 };
}

function reference(plan, axis) {
  if (!isSet(plan.reference)) return [];
  const [at, other] = [plan.reference * plan.columns[plan.y[0]].style.scale, axis === 'x' ? 'y' : 'x'];
  const ends = { [`${axis}0`]: at, [`${axis}1`]: at, [`${other}ref`]: 'paper', [`${other}0`]: 0, [`${other}1`]: 1 };
  return [{ type: 'line', layer: 'below', line: { color: MUTED, width: 1, dash: 'dot' }, ...ends }];
}

// Lines, areas, bars and dots over dates or numbers.
function upright(plan, rows, series, width) {
  const column = plan.columns[plan.x];
  const xs = distinct(rows, plan.x);
  // One date gives an axis no scale.
  const scale = column.scale === 'date' && xs.length === 1 ? 'category' : column.scale;
  const place = (x) => (scale === 'category' ? xs.indexOf(x) : scale === 'date' ? x : x * column.style.scale);
  const traces = [];
  for (const own of series) {
    let points = own.rows.filter((row) => isSet(row[plan.x]));
    if (plan.fills) {
      const byX = groupBy(points, (row) => row[plan.x]);
      const zero = (x) => own.rows[0].map((cell, index) => (index === plan.x ? x : index === plan.series ? cell : 0));
      points = xs.filter(isSet).map((x) => byX.get(x)?.[0] ?? zero(x));
    }
    // A line breaks where a whole week, say, has no row.
    if (plan.kind === 'line' && plan.summing.every) {
      const follows = (row, index) => !index || dayOf(row[plan.x]) - dayOf(points[index - 1][plan.x]) <= plan.summing.every;
      const hole = (row) => row.map((cell, index) => (index === plan.x ? dateOf(dayOf(cell) - 1) : null));
      points = points.flatMap((row, index) => (follows(row, index) ? [row] : [hole(row), row]));
    }
    const trace = (chosen, more) => ({
      x: chosen.map((row) => place(row[plan.x])), y: chosen.map(scaled(plan, own.y)), name: plain(own.name),
      hovertext: chosen.map((row) => hover(plan, row, own.y)), hoverinfo: 'text', marker: { color: own.colour }, ...more,
    });
    const line = { color: own.colour, width: 2 };
    if (plan.kind === 'bar') {
      traces.push(trace(points, { type: 'bar', error_y: errorBars(plan, { ...own, rows: points }) }));
    } else if (plan.kind === 'scatter') {
      const marker = { color: own.colour, size: points.length > 300 ? 4 : 9, opacity: 0.8 };
      traces.push(trace(points, { mode: 'markers', marker, error_y: errorBars(plan, { ...own, rows: points }) }));
    } else if (plan.kind === 'area') {
      traces.push(trace(points, { mode: 'lines', stackgroup: 'all', line: { ...line, width: 1 }, fillcolor: `${own.colour}b3` }));
    } else {
      const banded = points.filter((row) => isSet(row[plan.lower]) && isSet(row[plan.upper]));
      const edge = (end) => ({ y: banded.map(scaled(plan, end)), mode: 'lines', line: { width: 0 }, hoverinfo: 'skip' });
      if (banded.length) traces.push(trace(banded, edge(plan.lower)), trace(banded, { ...edge(plan.upper), fill: 'tonexty', fillcolor: `${own.colour}26` }));
      // A dashed part also has the solid points next to it, so that the line has no gap.
      const isDashed = (index) => points[index]?.[plan.dashed] === 'yes';
      const only = (has) => ({ y: points.map((row, index) => (has(index) ? scaled(plan, own.y)(row) : null)), mode: 'lines' });
      if (isSet(plan.dashed)) traces.push(trace(points, { ...only((at) => [at - 1, at, at + 1].some(isDashed)), line: { ...line, dash: 'dot' } }));
      traces.push(trace(points, { ...only((index) => !isDashed(index)), line, mode: points.length < 16 ? 'lines+markers' : 'lines' }));
      if (isSet(plan.marked)) traces.push(trace(points.filter((row) => row[plan.marked] === 'yes'), { mode: 'markers', marker: { color: own.colour, size: 10 } }));
    }
  }
  const title = (own) => ({ text: wrapped(own.label, 50, 1), standoff: 8 });
  const nticks = Math.floor(width / 90);
  const hasFewDays = scale === 'date' && xs.every((x) => x?.length === 10) && dayOf(xs.at(-1)) - dayOf(xs[0]) < nticks;
  const xaxis = {
    date: { type: 'date', showgrid: false, automargin: true, tickangle: 0, ticklabelstandoff: 8, ...(hasFewDays ? { dtick: DAY } : { nticks }) },
    number: numberAxis(column, { title: title(column), showgrid: false }),
    category: categoryAxis(column, xs, Math.max(6, Math.floor(width / xs.length / 8)), xs.length === 1 ? { range: [-2, 2] } : {}),
  }[scale];
  const yaxis = numberAxis(plan.columns[plan.y[0]], { rangemode: plan.kind === 'scatter' ? 'normal' : 'tozero' });
  if (plan.y.length === 1 && column.scale !== 'date') yaxis.title = title(plan.columns[plan.y[0]]);
  return [traces, { xaxis, yaxis, height: 300, shapes: reference(plan, 'y'), barmode: plan.stacked ? 'relative' : 'group' }];
}

// Bars, dots and waterfalls over categories, whose names need the room of a row.
function sideways(plan, rows, series, width) {
  const xs = distinct(rows, plan.x);
  const [isBar, isAlone] = [plan.kind !== 'scatter', series.length === 1];
  const [traces, ends] = [[], [0, (plan.reference ?? 0) * plan.columns[plan.y[0]].style.scale]];
  const lanes = isBar && !plan.stacked ? series.length : 1;
  let longest = 0;
  series.forEach((own, lane) => {
    const values = own.rows.map(scaled(plan, own.y));
    let level = 0;
    const base = own.rows.map((row, index) => {
      const start = plan.kind === 'waterfall' && row[plan.marked] !== 'yes' ? level : 0;
      level = start + values[index];
      return start;
    });
    const named = (row) => (isAlone && !isSet(plan.series) ? colourOf(plan, textOf(plan, row, plan.x)) : undefined);
    const plainColour = (row) => (plan.kind !== 'waterfall' ? own.colour : row[plan.marked] === 'yes' ? INK : GREY);
    const y = own.rows.map((row) => xs.indexOf(row[plan.x]) + (lanes > 1 ? (0.8 * (lane + 0.5)) / lanes - 0.4 : 0));
    const marker = { color: own.rows.map((row) => named(row) ?? plainColour(row)), size: 10 };
    traces.push({
      ...(isBar ? { type: 'bar', orientation: 'h', width: (lanes > 1 ? 0.76 : 0.66) / lanes } : { mode: 'markers' }),
      ...(plan.kind === 'waterfall' ? { base } : {}), x: values, y, marker, name: plain(own.name), hoverinfo: 'text',
      hovertext: own.rows.map((row) => hover(plan, row, own.y)), error_x: errorBars(plan, { ...own, colour: MUTED }),
    });
    const reach = own.rows.map((row, index) => [base[index] + values[index], isBar ? base[index] : values[index], ...[plan.lower, plan.upper].filter((end) => isSet(row[end])).map((end) => base[index] + scaled(plan, end)(row))]);
    ends.push(...reach.flat());
    if (plan.stacked || !(isBar || isAlone)) return;
    const text = own.rows.map((row) => textOf(plan, row, isSet(row[plan.text]) ? plan.text : own.y));
    longest = Math.max(longest, ...text.map((label) => label.length));
    const x = reach.map((own) => Math.max(...own));
    traces.push({ x, y, text: text.map((label) => `  ${plain(label)}`), mode: 'text', textposition: 'middle right', textfont: { color: INK }, hoverinfo: 'skip', cliponaxis: false });
  });
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const span = plan.stacked ? {} : { range: [low - (low < 0 || !isBar ? (high - low) * 0.03 : 0), high + (high - low) * 0.03] };
  const yaxis = categoryAxis(plan.columns[plan.x], xs, Math.floor(width / 21), { range: [xs.length - 0.5, -0.5], fixedrange: true });
  const xaxis = numberAxis(plan.columns[plan.y[0]], { nticks: width < 500 ? 3 : 6, ...span });
  const layout = { xaxis, yaxis, height: 40 + xs.length * Math.max(34, 18 * lanes + 8), shapes: reference(plan, 'x') };
  return [traces, { ...layout, barmode: plan.stacked ? 'relative' : 'overlay', margin: { l: 8, t: 6, b: 8, r: 14 + Math.min(6.8 * longest, width / 2.6) } }];
}

function heatmap(plan, rows, _, width) {
  const [xs, ys, [value]] = [distinct(rows, plan.x), distinct(rows, plan.y[0]), plan.measures];
  if (plan.columns[plan.y[0]].scale === 'date') ys.sort();
  const cells = groupBy(rows, (row) => JSON.stringify([row[plan.x], row[plan.y[0]]]));
  const grid = (cell) => ys.map((y) => xs.map((x) => cells.get(JSON.stringify([x, y]))?.[0]).map((row) => (isSet(row?.[value]) ? cell(row) : null)));
  const room = (width * 0.75) / xs.length;
  const hasText = rows.every((row) => textOf(plan, row, value).length * 7 < room);
  const trace = {
    type: 'heatmap', z: grid(scaled(plan, value)), hovertext: grid((row) => hover(plan, row, value)), hoverinfo: 'text', hoverongaps: false,
    text: grid((row) => plain(textOf(plan, row, value))).map((own) => own.map((text) => text ?? '')), texttemplate: hasText ? '%{text}' : '',
    colorscale: [[0, '#eef3fa'], [1, '#6aa0da']], textfont: { color: INK }, showscale: !hasText, xgap: 2, ygap: 2,
    colorbar: { thickness: 10, outlinewidth: 0, ticksuffix: plan.columns[value].style.suffix },
  };
  const axis = (column, values, letters, more) => {
    const own = categoryAxis(plan.columns[column], values, letters, { title: { text: wrapped(plan.columns[column].label, 50, 1), standoff: 8 }, ...more });
    const isKept = (_, index) => index % Math.ceil(values.length / (column === plan.x ? width / 24 : 30)) === 0;
    return { ...own, ticks: '', tickvals: own.tickvals.filter(isKept), ticktext: own.ticktext.filter(isKept) };
  };
  const height = 110 + Math.min(ys.length * 32, 560);
  return [[trace], { xaxis: axis(plan.x, xs, 16, { autotickangles: [0, -90] }), yaxis: axis(plan.y[0], ys, Math.floor(width / 28), { autorange: 'reversed' }), height }];
}

function flow(plan, rows, _, width) {
  const [from, to, value] = [plan.x, plan.y[0], plan.measures[0]];
  const names = [...new Set(rows.flatMap((row) => [textOf(plan, row, from), textOf(plan, row, to)]))];
  const place = (column) => rows.map((row) => names.indexOf(textOf(plan, row, column)));
  // A name in brackets, such as (exit), is where the flow ends.
  const colour = (name) => (name.endsWith(')') && !rows.some((row) => textOf(plan, row, from) === name) ? GREY : PALETTE[0]);
  const node = {
    label: names.map((name) => wrapped(name, width < 600 ? 9 : 24, 2)), color: names.map(colour), align: 'left',
    pad: width < 600 ? 26 : 18, thickness: 10, line: { width: 0 }, hovertemplate: '%{label}: %{value:,}<extra></extra>',
  };
  const link = {
    source: place(from), target: place(to), value: rows.map((row) => row[value]), color: place(to).map((index) => `${node.color[index]}33`),
    customdata: rows.map((row) => hover(plan, row, value)), hovertemplate: '%{customdata}<extra></extra>',
  };
  return [[{ type: 'sankey', node, link, arrangement: 'fixed', textfont: { color: INK, size: width < 600 ? 10 : 12, shadow: 'none' } }], { height: 480 }];
}

// Returns the function that draws it with some rows.
function interactiveChart(holder, plan) {
  const plot = make('div', { className: 'plot', role: 'img', ariaLabel: `${plan.title}. The figures are in the table below.` });
  const legend = make('div', { className: 'legend' });
  const reset = Object.assign(button('Reset zoom', () => draw(shown)), { hidden: true, className: 'reset' });
  holder.querySelector('details').before(legend, plot, reset);
  const hidden = new Set();
  let shown = [];

  // Its own legend, since plotly's takes no keys.
  function toggle({ name, colour }) {
    const own = button(name, () => {
      if (!hidden.delete(name)) hidden.add(name);
      own.ariaPressed = !hidden.has(name);
      plotRows();
    });
    own.ariaPressed = !hidden.has(name);
    own.style.setProperty('--colour', colour);
    return own;
  }

  function plotRows() {
    const isSideways = plan.kind === 'waterfall' || (['bar', 'scatter'].includes(plan.kind) && plan.columns[plan.x].scale === 'category');
    const build = { heatmap, flow }[plan.kind] ?? (isSideways ? sideways : upright);
    const width = plot.clientWidth;
    const [traces, layout] = build(plan, shown, seriesOf(plan, shown).filter(({ name }) => !hidden.has(name)), width);
    const isNew = !plot.on;
    Plotly.react(plot, traces, {
      width, font: FONT, showlegend: false, margin: { l: 8, r: 16, t: 8, b: 8 }, hovermode: 'closest', hoverdistance: 60,
      hoverlabel: { bgcolor: '#fff', bordercolor: '#b9c3cf', font: { ...FONT, color: INK }, align: 'left' },
      // On a touch screen, a drag scrolls the page.
      dragmode: matchMedia('(pointer: coarse)').matches ? false : 'zoom', ...layout,
    }, { displayModeBar: false, showTips: false, showAxisRangeEntryBoxes: false, doubleClick: false });
    if (isNew) plot.on('plotly_relayout', () => { reset.hidden = false; });
    reset.hidden = true;
  }

  function draw(rows) {
    shown = rows;
    const series = ['heatmap', 'flow'].includes(plan.kind) ? [] : seriesOf(plan, rows);
    legend.replaceChildren(...(series.length > 1 || isSet(plan.channel) && isSet(plan.series) || hidden.size ? series.map(toggle) : []));
    plotRows();
  }
  return draw;
}
