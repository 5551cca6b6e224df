// What a reader would find wrong with the page that is shown.
() => {
    const faults = new Set();
    const fault = (kind, element, text) => faults.add(`${kind} in "${element.closest('section')?.firstElementChild.textContent}": ${text}`);
    const shared = (a, b) => [Math.min(a.right, b.right) - Math.max(a.left, b.left), Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top)];
    const page = document.querySelector('article:not([hidden])');

    for (const element of page.querySelectorAll(':not(.scroll *, .plot *)')) {
        const box = element.getBoundingClientRect();
        if (element.checkVisibility() && (box.right > innerWidth + 1 || box.left < -1)) fault('off the page', element, element.tagName);
    }
    for (const plot of page.querySelectorAll('.plot')) {
        if (!plot.querySelector('.js-line, .point, .js-fill, .hm image, .sankey-link')) fault('empty', plot, '');
        const labels = [...plot.querySelectorAll('text')].filter((label) => label.textContent.trim());
        const boxes = labels.map((label) => label.getBoundingClientRect());
        boxes.forEach((box, index) => {
            const [across, down] = shared(box, plot.getBoundingClientRect());
            if (across < box.width - 2 || down < box.height - 3) fault('clipped', plot, labels[index].textContent);
            // A line's box is taller than its letters, and a slanted one's is far larger.
            const isLevel = (label) => !/rotate\([1-8]\d/.test(label.getAttribute('transform'));
            const other = boxes.findIndex((own, place) => place > index && isLevel(labels[place]) && shared(box, own).every((size) => size > 4));
            if (other >= 0) fault('overlap', plot, `${labels[index].textContent} and ${labels[other].textContent}`);
        });
    }
    for (const figure of page.querySelectorAll('.figure b')) {
        if (figure.getBoundingClientRect().height > 2 * parseFloat(getComputedStyle(figure).fontSize)) fault('broken', figure, figure.textContent);
    }
    return [...faults];
}
