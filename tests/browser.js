// Tells the frame around the report what a reader would find wrong with it.
const width = document.documentElement.clientWidth;
const faults = [];
const fault = (kind, element, text) => faults.push(`${kind} in "${element.closest('section')?.querySelector('h2')?.textContent}": ${text}`);
const shared = (a, b) => [Math.min(a.right, b.right) - Math.max(a.left, b.left), Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top)];

for (const element of document.querySelectorAll('body *')) {
    const box = element.getBoundingClientRect();
    if (box.right > width + 1 || box.left < -1) fault('off the page', element, element.tagName);
}

const lines = [];
const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
    const [node, range] = [texts.currentNode, document.createRange()];
    const [element, text] = [node.parentElement, node.textContent.trim().slice(0, 40)];
    range.selectNodeContents(node);
    for (const box of text ? range.getClientRects() : []) {
        for (let around = element; around; around = around.parentElement) {
            const cuts = around === document.documentElement || getComputedStyle(around).overflowX !== 'visible';
            const [across, down] = cuts ? shared(box, around.getBoundingClientRect()) : [box.width, box.height];
            if (across < box.width - 1 || down < box.height - 3) fault('clipped', element, text);
        }
        lines.push({ node, element, text, box });
    }
    // A long name may break anywhere, but a figure or a short word must stay whole.
    for (const word of node.textContent.matchAll(/(?<!\S)(\d[\d,.]{1,13}%?|[A-Za-z_]{2,18})(?!\S)/g)) {
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        if (new Set([...range.getClientRects()].filter(box => box.width).map(box => box.top)).size > 1) fault('broken', element, word[0]);
    }
}

// On a phone, a wide table's labels are generated text, which has no node to measure.
const pen = document.createElement('canvas').getContext('2d');
for (const cell of document.querySelectorAll('td[data-label]')) {
    const label = getComputedStyle(cell, '::before');
    pen.font = label.font;
    const isTooLong = word => word.length <= 18 && pen.measureText(word).width > parseFloat(label.width) + 1;
    if (cell.dataset.label.split(' ').some(isTooLong)) fault('broken', cell, cell.dataset.label);
}

lines.sort((a, b) => a.box.top - b.box.top);
lines.forEach((line, index) => {
    for (let next = index + 1; next < lines.length && lines[next].box.top < line.box.bottom; next++) {
        // A line's box is taller than its letters.
        const [across, down] = shared(line.box, lines[next].box);
        if (line.node !== lines[next].node && across > 1 && down > 3) fault('overlap', line.element, `${line.text} and ${lines[next].text}`);
    }
});

const marks = {
    '.bars': '.bar i', '.ranges': '.range i, .range b', '.lines': 'polyline, polygon', '.flow': 'path',
    '.heat_map': 'td:not(.heat-0)', '.table': 'td', '.returns': 'td', '.findings': 'li, .warning',
};
for (const [chart, mark] of Object.entries(marks)) {
    for (const element of document.querySelectorAll(chart)) {
        const isDrawn = own => own.getBoundingClientRect().width > 1;
        if (![...element.querySelectorAll(mark)].some(isDrawn)) fault('empty', element, chart);
    }
}

const cells = [...document.querySelectorAll('td')].map(cell => cell.textContent);
parent.postMessage(
    `width ${width}, alerts ${window.alerts}, scripts ${document.scripts.length}, requests ${performance.getEntriesByType('resource').length}, `
        + `as text ${cells.includes('<scr' + 'ipt>alert(1)</scr' + 'ipt>')}, faults [${[...new Set(faults)].join('; ')}]`,
    '*',
);
