// Tables that sort, search, page and download. Users' text only ever becomes a text node.

const PAGE_ROWS = 12;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (text, onclick) => make('button', { type: 'button', onclick }, text);

// A spreadsheet would run text that starts like a formula.
function csvCell(cell) {
  if (typeof cell === 'number') return String(Number(cell.toPrecision(15)));
  const text = /^[\s\u0000-\u001f]*[=+\-@]|^[\t\r]/.test(cell ?? '') ? `'${cell}` : cell ?? '';
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download(title, lines) {
  const text = lines.map((cells) => `${cells.map(csvCell).join(',')}\r\n`).join('');
  // Excel needs the mark to read UTF-8.
  const href = URL.createObjectURL(new Blob(['\ufeff', text], { type: 'text/csv' }));
  make('a', { href, download: `${title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, '-')}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

// A stage may give a figure as text, such as "1,204 (31%)".
function sortKey(column, cell) {
  if (typeof cell !== 'string' || !column.is_figure) return cell;
  const digits = cell.replaceAll(',', '').match(/([-−]?)\D*?(\d+\.?\d*)/);
  return digits && (digits[1] ? -digits[2] : +digits[2]);
}

// Returns the function that gives it rows.
function interactiveTable(holder, plan) {
  const scroll = holder.querySelector('.scroll');
  const columns = plan.shown.map((place) => plan.columns[place]);
  const collator = new Intl.Collator('en', { numeric: true });
  let [all, found, page, sorted, direction] = [[], [], 0, null, 1];

  const search = make('input', { type: 'search', placeholder: 'Search', ariaLabel: `Search in ${plan.title}` });
  const status = make('span', { className: 'note', role: 'status' });
  const [back, next] = [['Previous', -1], ['Next', 1]].map(([text, step]) => button(text, () => show(page + step)));
  const save = button('Download CSV', () => download(plan.title, [columns.map((column) => column.label), ...found]));
  holder.querySelector('.plain')?.remove();
  scroll.after(make('div', { className: 'tools' }, search, status, back, next, save));

  function show(wanted) {
    const pages = Math.max(1, Math.ceil(found.length / PAGE_ROWS));
    page = Math.min(Math.max(wanted, 0), pages - 1);
    const [start, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, found.length)];
    const cell = (value, index) => make('td', { className: columns[index].is_figure ? 'number' : '' }, write(columns[index], value));
    scroll.querySelector('tbody').replaceChildren(...found.slice(start, end).map((row) => make('tr', {}, ...row.map(cell))));
    status.textContent = pages > 1 ? `${start + 1} to ${end} of ${counted(found.length, 'row')}` : found.length ? '' : 'No rows';
    search.hidden = all.length <= PAGE_ROWS && !search.value;
    back.hidden = next.hidden = pages === 1;
    [back.ariaDisabled, next.ariaDisabled] = [page === 0, page === pages - 1];
  }

  function find() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (row) => row.map((cell, index) => write(columns[index], cell)).join('\n').toLowerCase();
    found = all.filter((row) => words.every((word) => text(row).includes(word)));
    if (isSet(sorted)) {
      found.sort((first, second) => {
        const [a, b] = [first, second].map((row) => sortKey(columns[sorted], row[sorted]));
        if (!isSet(a) || !isSet(b)) return isSet(b) - isSet(a);
        return direction * (typeof a === 'number' ? a - b : collator.compare(a, b));
      });
    }
    show(0);
  }

  search.oninput = find;
  const heads = [...scroll.querySelectorAll('th')];
  heads.forEach((head, index) => head.replaceChildren(button(columns[index].label, () => {
    direction = sorted === index ? -direction : columns[index].is_figure ? -1 : 1;
    sorted = index;
    heads.forEach((other) => other.removeAttribute('aria-sort'));
    head.ariaSort = direction > 0 ? 'ascending' : 'descending';
    find();
  })));
  return (rows) => {
    all = rows.map((row) => plan.shown.map((place) => row[place]));
    find();
  };
}
