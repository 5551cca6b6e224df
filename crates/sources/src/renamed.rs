//! Campaigns that a newer report has under another name, known by their past days.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;

use marketkit_core::codes::hashes;
use marketkit_core::frame::FILE_COLUMN;
use marketkit_core::prelude::*;
use marketkit_core::words::quoted;
use marketkit_ingest::Overlap;
use marketkit_store::Severity;

use crate::Loader;
use crate::ledger::SourceState;
use crate::loader::Notes;
use crate::restated::contenders;

/// This many days with the same figures are no coincidence, and nor are fewer whose figures are not
/// round.
const PROOF: usize = 3;
const OWNER: [&str; 3] = ["platform", "account", "folder"];

/// The hash of a campaign's platform, account and folder, and its name.
type Campaign = (u128, String);

/// Gives the stored rows of a renamed campaign its newest name, so that the newer report replaces
/// them and they add up with it.
pub(crate) fn follow_renames(
    loader: &Loader,
    state: &mut SourceState,
    notes: &mut Notes,
) -> Result<()> {
    let (spec, files) = (loader.spec, contenders(state));
    let has_fields = OWNER
        .iter()
        .chain(&["campaign", "campaign_id", "impressions", "clicks"])
        .all(|name| spec.fields.contains_key(*name));
    let (Some(first), Some(last), Some(spend)) =
        (&spec.period_start, &spec.event_time, &spec.value)
    else {
        return Ok(());
    };
    if files.is_empty() || !has_fields || spec.overlap == Some(Overlap::KeepAll) {
        return Ok(());
    }
    let is_wanted = col(FILE_COLUMN).is_in(
        lit(Series::new("".into(), files).implode()?.into_series()),
        false,
    );
    let keys = OWNER
        .into_iter()
        .chain([FILE_COLUMN, "campaign", first, last])
        .map(frame::named)
        .collect::<Vec<_>>();
    let days = loader
        .files
        .scan_stored(&[&state.rows[..], &state.replaced].concat())?
        .filter(is_wanted.and(col("campaign").is_not_null()));
    let sums = [
        frame::named(spend).sum(),
        coalesce(&[col("impressions"), col("clicks")]).sum(),
        col("campaign_id").min(),
    ];
    let renames = find_renames(
        &frame::collect(days.group_by(keys).agg(sums))?,
        [first, last, spend],
    )?;
    if renames.is_empty() {
        return Ok(());
    }
    for ((_, old), (file, new)) in &renames {
        let told = format!(
            "{} is {} in {}, by its past days, and takes that name",
            quoted(old),
            quoted(new),
            state.file_name(*file)
        );
        notes.push((Severity::Info, told));
    }
    for part in state
        .rows
        .iter_mut()
        .chain(&mut state.replaced)
        .filter(|part| part.rows > 0)
    {
        let mut stored = frame::collect(loader.files.scan_stored(from_ref(part))?)?;
        let (names, ids) = (
            frame::texts(&stored, "campaign")?,
            stored.column(FILE_COLUMN)?.u32()?.into_no_null_iter(),
        );
        let renamed = |((owner, name), file): ((u128, &Option<&str>), u32)| {
            let (mut name, mut file) = ((*name)?.to_owned(), file);
            while let Some((newer, new)) = renames
                .get(&(owner, name.clone()))
                .filter(|(newer, _)| *newer > file)
            {
                (name, file) = (new.clone(), *newer);
            }
            Some(name)
        };
        let new: Vec<Option<String>> = hashes(stored.select(OWNER)?.columns())?
            .into_iter()
            .zip(&names)
            .zip(ids)
            .map(renamed)
            .collect();
        if !new.iter().map(Option::as_deref).eq(names) {
            stored.with_column(frame::optional_text_column("campaign", new))?;
            *part = loader.files.write(stored)?;
        }
    }
    Ok(())
}

/// For each campaign that has a new name, the file that has it and that name. `days` has each
/// file's campaigns by period.
fn find_renames(
    days: &DataFrame,
    [first, last, spend]: [&str; 3],
) -> Result<BTreeMap<Campaign, (u32, String)>> {
    let owners = hashes(days.select(OWNER)?.columns())?;
    let figures = hashes(
        days.select(OWNER.into_iter().chain([first, last, spend, "impressions"]))?
            .columns(),
    )?;
    let files: Vec<u32> = days
        .column(FILE_COLUMN)?
        .u32()?
        .into_no_null_iter()
        .collect();
    let (names, ids) = (
        frame::texts(days, "campaign")?,
        frame::texts(days, "campaign_id")?,
    );
    let whole = |name: &str| {
        Ok::<Vec<i128>, marketkit_core::Error>(
            money::millionths(days.column(name)?)?
                .iter()
                .map(Option::unwrap_or_default)
                .collect(),
        )
    };
    let (spends, impressions) = (whole(spend)?, whole("impressions")?);
    let present: PlHashSet<_> = (0..days.height())
        .map(|row| (files[row], owners[row], names[row]))
        .collect();
    let has_cents = |row: usize| spends[row] % money::UNIT != 0;
    let mut order: Vec<usize> = (0..days.height())
        .filter(|&row| spends[row] > 0 && impressions[row] > 0)
        .collect();
    order.sort_unstable_by_key(|&row| (figures[row], files[row]));

    let mut matches: BTreeMap<(Campaign, u32, String), BTreeSet<_>> = BTreeMap::new();
    for pair in order
        .windows(2)
        .filter(|pair| figures[pair[0]] == figures[pair[1]] && files[pair[0]] != files[pair[1]])
    {
        let (old, new) = (pair[0], pair[1]);
        let is_in =
            |file: usize, row: usize| present.contains(&(files[file], owners[row], names[row]));
        let ids_differ = ids[old].zip(ids[new]).is_some_and(|(a, b)| a != b);
        if let (Some(old_name), Some(new_name), false) = (
            names[old],
            names[new],
            is_in(new, old) || is_in(old, new) || ids_differ,
        ) {
            let is_rare = has_cents(old)
                && impressions[old] > 1_000 * money::UNIT
                && impressions[old] % (10 * money::UNIT) != 0;
            let seen = matches
                .entry(((owners[old], old_name.into()), files[new], new_name.into()))
                .or_default();
            seen.insert((
                spends[old],
                impressions[old],
                if is_rare {
                    PROOF
                } else {
                    1 + usize::from(has_cents(old))
                },
            ));
        }
    }
    let proven = matches
        .into_iter()
        .filter(|(_, seen)| seen.iter().map(|(_, _, weight)| weight).sum::<usize>() >= PROOF);
    Ok(proven
        .map(|((old, file, new), _)| (old, (file, new)))
        .collect())
}
