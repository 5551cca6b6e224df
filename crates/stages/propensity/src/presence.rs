//! Whether a model leans on who appears in a side table, which is often filled only after the
//! outcome.

use marketkit_core::prelude::*;
use marketkit_core::words::percent;

/// How far apart the shares of a yes and of a no that appear in the table must be, to mention it
/// and to warn of it.
const GAPS: (f64, f64) = (0.2, 0.5);

/// The labelled `rows` by whether they appear in a side table, and then by their outcome. `column` is
/// null or false for those who do not.
pub(crate) fn counts(rows: LazyFrame, column: &str, outcome: &str) -> Result<[[f64; 2]; 2]> {
    let is_present = match frame::schema_of(&rows)?.try_get(column)?.is_bool() {
        true => frame::named(column).eq_missing(lit(true)),
        false => frame::named(column).is_not_null(),
    };
    let flags = [
        is_present.alias("is_present"),
        frame::named(outcome).alias("is_yes"),
    ];
    let flags = frame::collect(rows.select(flags).drop_nulls(None))?;
    let each = |name| {
        Ok::<_, Error>(
            flags
                .column(name)?
                .bool()?
                .iter()
                .flatten()
                .map(usize::from),
        )
    };
    let mut counts = [[0.0; 2]; 2];
    (each("is_present")?.zip(each("is_yes")?)).for_each(|(row, column)| counts[row][column] += 1.0);
    Ok(counts)
}

/// Adds a finding if appearing in `table` says much of the outcome.
pub(crate) fn describe(table: &str, counts: [[f64; 2]; 2], verb: &str, findings: &mut Findings) {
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
}
