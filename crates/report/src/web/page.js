// One page at a time, with its filters.

function showFigure(element, text) {
  element.textContent = text;
  element.style.setProperty('--length', text.length);
}

function interactiveKpis(holder, plan) {
  return (filter) => {
    const [now, before, covered] = latest(plan, filter);
    holder.querySelectorAll('.kpi').forEach((card, index) => {
      const [place, column] = [plan.y[index], plan.columns[plan.y[index]]];
      const [sign, text] = change(column, now?.[place], before?.[place]);
      const good = sign * { higher: 1, lower: -1, neither: 0 }[plan.better];
      const ends = [plan.lower, plan.upper].map((end) => now?.[end]);
      const interval = ends.every(isSet) ? ends.map((end) => write(column, end)).join(' to ') : '';
      showFigure(card.querySelector('b'), write(column, now?.[place]));
      Object.assign(card.querySelector('.change'), { textContent: text, className: `change ${good > 0 ? 'good' : good < 0 ? 'bad' : ''}` });
      card.querySelector('.note').textContent = [interval, covered, plan.caption].filter(Boolean).join(' · ');
    });
  };
}

// A chart is drawn once it is nearly in view, and shown before the next, so that the top of a long page comes first.
const waiting = new Map();
const watcher = new IntersectionObserver(async (entries) => {
  for (const entry of entries.filter((own) => own.isIntersecting)) {
    drawNow(entry.target);
    await new Promise(requestAnimationFrame);
  }
}, { rootMargin: '300px' });

function drawNow(holder) {
  watcher.unobserve(holder);
  waiting.get(holder)?.();
  waiting.delete(holder);
}

// Returns the function that shows it under a filter.
function interactiveFigure(holder, plan) {
  if (plan.kind === 'kpi') return interactiveKpis(holder, plan);
  if (plan.planner) return interactivePlanner(holder, plan);
  const fill = interactiveTable(holder, plan);
  // Without the chart library, the table stands in.
  const draw = plan.kind !== 'table' && window.Plotly && interactiveChart(holder, plan);
  if (draw) holder.querySelector('details').open = false;
  return (filter) => {
    const rows = summarise(plan, filter);
    fill(rows);
    if (!draw) return;
    waiting.set(holder, () => draw(rows));
    watcher.unobserve(holder);
    watcher.observe(holder);
  };
}

// Calls `apply` with each new filter.
function filterForm(plans, apply) {
  const dated = plans.filter((plan) => plan.days);
  const named = plans.filter((plan) => isSet(plan.channel));
  const channels = [...new Set(named.flatMap((plan) => plan.rows.map((row) => textOf(plan, row, plan.channel))))].sort();
  const form = make('form', { className: 'filters', ariaLabel: 'Filters', onsubmit: () => false });
  const [first, last] = [Math.min(...dated.map((plan) => plan.days.first)), Math.max(...dated.map((plan) => plan.days.last))];
  const [from, to] = ['from', 'to'].map((name) => make('input', { type: 'date', name }));
  if (last > first) {
    // Back from where the first figure ends, since a forecast runs on.
    const end = dated[0].days.last;
    const lengths = [7, 28, 91, 364].filter((days) => days <= end - first);
    const option = (days) => new Option(days > 7 ? `Last ${days / 7} weeks` : 'Last 7 days', days);
    const preset = make('select', { name: 'preset' }, new Option('Choose…', ''), ...lengths.map(option));
    preset.onchange = () => { [from.value, to.value] = preset.value ? [dateOf(end + 1 - preset.value), dateOf(end)] : ['', '']; };
    for (const input of [from, to]) Object.assign(input, { min: dateOf(first), max: dateOf(last), onchange: () => { preset.value = ''; } });
    form.append(make('label', {}, 'Dates ', preset), make('label', {}, 'From ', from), make('label', {}, 'To ', to));
  }
  const boxes = channels.length > 1 ? channels.map((value) => make('input', { type: 'checkbox', value, defaultChecked: true })) : [];
  if (boxes.length) form.append(make('fieldset', { ariaLabel: 'Channels' }, ...boxes.map((box) => make('label', {}, box, box.value))));
  if (!form.children.length) return '';
  const clear = Object.assign(button('Clear', () => { form.reset(); form.onchange(); }), { hidden: true });
  form.append(clear);
  form.onchange = () => {
    const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
    const [start, end] = [from, to].map((input) => (input.value ? dayOf(input.value) : undefined));
    const filter = { from: start, to: end, hasDates: isSet(start) || isSet(end), channels: chosen.length < boxes.length && new Set(chosen) };
    clear.hidden = !filter.hasDates && !filter.channels;
    apply(filter);
  };
  return form;
}

// Returns the function that draws the page again.
function interactivePage(article) {
  const holders = [...article.querySelectorAll('[data-plan]')];
  const plans = holders.map((holder) => JSON.parse(holder.dataset.plan));
  const figures = holders.map((holder, index) => interactiveFigure(holder, plans[index]));
  let current = {};
  function apply(filter) {
    current = filter;
    figures.forEach((show) => show(filter));
    // Whatever a filter does not reach says so.
    article.querySelectorAll('.unfiltered').forEach((mark) => mark.remove());
    for (const card of article.querySelectorAll('.kpi, .cards:not(.part + *) > .card')) {
      const plan = plans[holders.indexOf(card.closest('[data-plan]'))] ?? {};
      const missed = [filter.hasDates && !plan.days && 'date', filter.channels && !isSet(plan.channel) && 'channel'].filter(Boolean);
      if (missed.length) card.firstElementChild.after(make('p', { className: 'unfiltered' }, `Not filtered by ${missed.join(' or ')}`));
    }
  }
  if (article.id !== 'overview') article.querySelector('.heading').after(filterForm(plans, apply));
  return () => apply(current);
}

function start() {
  const articles = [...document.querySelectorAll('article')];
  const pages = new Map();
  const refresh = (article) => (pages.get(article) ?? pages.set(article, interactivePage(article)).get(article))();
  let [shown, width] = [null, innerWidth];
  function route(event) {
    const target = document.getElementById(location.hash.slice(1));
    const article = target?.closest('article') ?? articles[0];
    if (!article) return;
    articles.forEach((own) => { own.hidden = own !== article; });
    document.querySelectorAll('nav a').forEach((link) => { link.ariaCurrent = link.hash === `#${article.id}` ? 'page' : null; });
    if (shown !== article) refresh((shown = article));
    if (target && target !== article) {
      [...waiting.keys()].filter((holder) => article.contains(holder)).forEach(drawNow);
      target.scrollIntoView();
    } else if (event) {
      article.querySelector('h1').focus({ preventScroll: true });
      scrollTo(0, 0);
    }
  }
  for (const time of document.querySelectorAll('time')) {
    const days = Math.floor((Date.now() - new Date().getTimezoneOffset() * 60000) / DAY) - dayOf(time.textContent);
    if (days >= 0) time.after(make('span', { className: 'note' }, ` (${['today', 'yesterday'][days] ?? `${counted(days, 'day')} ago`})`));
  }
  addEventListener('hashchange', route);
  addEventListener('resize', () => width !== innerWidth && (width = innerWidth) && refresh(shown));
  // Paper gets every page, with its charts drawn at the paper's width.
  addEventListener('beforeprint', () => {
    document.body.classList.add('paper');
    articles.forEach((article) => { article.hidden = false; refresh(article); });
    [...waiting.keys()].forEach(drawNow);
  });
  addEventListener('afterprint', () => {
    document.body.classList.remove('paper');
    shown = null;
    route();
  });
  route();
}

addEventListener('DOMContentLoaded', start);
