//! The order of steps, which follows from the tables that they read.

use std::collections::BTreeSet;
use std::sync::Arc;

use marketkit_core::{Error, Result, words};

use crate::step::Step;

/// Sets what each step waits for: the writers of what it reads, earlier writers of its own tables,
/// and earlier steps that set its variables. A step that sets one also waits for its earlier
/// readers.
pub(crate) fn link(mut steps: Vec<Step>) -> Result<Vec<Arc<Step>>> {
    for index in 0..steps.len() {
        let step = &steps[index];
        let waits_for = |&other: &usize| {
            let (is_earlier, other) = (other < index, &steps[other]);
            let shares_variable = |reader: &Step, setter: &Step| {
                reader
                    .variables_read()
                    .chain(&reader.options.sets)
                    .any(|name| setter.options.sets.contains(name))
            };
            let is_ordered = other.tables.iter().any(|table| step.tables.contains(table))
                || shares_variable(step, other)
                || shares_variable(other, step);
            step.tables_read()
                .any(|table| other.tables.iter().any(|own| own == table))
                || (is_earlier && is_ordered)
        };
        steps[index].needs = (0..steps.len()).filter(waits_for).collect();
    }
    if let Err(circle) = sort(
        &steps
            .iter()
            .map(|step| step.needs.clone())
            .collect::<Vec<_>>(),
    ) {
        let cause = match circle.as_slice() {
            [only] => format!("`{}` reads the table that it writes", steps[*only].name()),
            _ => format!(
                "the steps {} wait for one another",
                words::list(
                    circle
                        .iter()
                        .map(|&index| format!("`{}`", steps[index].name()))
                )
            ),
        };
        return Err(steps[circle[0]].locate(
            Error::usage(cause)
                .fix("read from another table, or write to a new one")
                .about("name"),
        ));
    }
    Ok(steps.into_iter().map(Arc::new).collect())
}

/// The indexes of linked steps in an order in which they can run.
pub fn of_steps(steps: &[Arc<Step>]) -> Vec<usize> {
    sort(
        &steps
            .iter()
            .map(|step| step.needs.clone())
            .collect::<Vec<_>>(),
    )
    .unwrap_or_default()
}

/// Indexes with each after those it needs, and otherwise in order; or one circle among them.
pub(crate) fn sort(needs: &[BTreeSet<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let (mut order, mut waiting) = (Vec::new(), (0..needs.len()).collect::<BTreeSet<usize>>());
    while let Some(&first) = waiting.first() {
        let Some(&ready) = waiting
            .iter()
            .find(|&&index| needs[index].is_disjoint(&waiting))
        else {
            let mut path = vec![first];
            loop {
                let next = needs[path[path.len() - 1]]
                    .intersection(&waiting)
                    .next()
                    .copied()
                    .unwrap_or(first);
                if let Some(start) = path.iter().position(|&index| index == next) {
                    return Err(path.split_off(start));
                }
                path.push(next);
            }
        };
        waiting.remove(&ready);
        order.push(ready);
    }
    Ok(order)
}
