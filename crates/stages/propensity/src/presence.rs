//! Whether a model leans on who appears in a side table, which is often filled only after the
//! outcome.

use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use crate::examples::Example;

/// How far apart the shares of a yes and of a no that appear in the table must be, to mention it
/// and to warn of it.
const GAPS: (f64, f64) = (0.2, 0.5);

/// Adds a finding if appearing in `table` says much of the outcome. `column` is null or false for
/// those who do not.
pub(crate) fn describe(
    table: &str,
    column: &Column,
    examples: &[Example],
    verb: &str,
    findings: &mut Findings,
) -> Result<()> {
    let flags = if column.dtype().is_bool() {
        column.bool()?.clone()
    } else {
        column.is_not_null()
    };
    let is_present: Vec<bool> = flags.iter().map(|flag| flag == Some(true)).collect();
    // By whether they appear, and then by their outcome.
    let mut counts = [[0.0_f64; 2]; 2];
    examples
        .iter()
        .for_each(|own| counts[usize::from(is_present[own.row])][usize::from(own.is_yes)] += 1.0);
    let [no, yes] = [0, 1].map(|outcome| counts[0][outcome] + counts[1][outcome]);
    let (gap, share) = (
        (counts[1][1] / yes - counts[1][0] / no).abs(),
        (counts[1][0] + counts[1][1]) / (no + yes),
    );
    let noise = 3.0 * (share * (1.0 - share) * (1.0 / no + 1.0 / yes)).sqrt();
    if gap >= GAPS.0.max(noise) {
        let [without, with] = counts.map(|[no, yes]| percent(yes / (no + yes)));
        let list = if gap >= GAPS.1 {
            &mut findings.warnings
        } else {
            &mut findings.headlines
        };
        list.push(format!(
            "The model leans on whether someone appears in {table} at all: {with} of those who do {verb}, and {without} of the others. \
             If people get into that table because of the outcome, or it covers only some of them, leave it out."
        ));
    }
    Ok(())
}
