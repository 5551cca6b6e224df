//! Which rows count where ad platforms' reports overlap: of each period and campaign, ad set or ad,
//! those in the newest file.
//!
//! Two files are compared on what both of them name, so files are sorted into forms by the columns
//! that they fill.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::codes::hashes;
use marketkit_core::frame::{FILE_COLUMN, LINE_COLUMN};
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, quoted};
use marketkit_ingest::Overlap;
use marketkit_store::Severity;

use crate::Loader;
use crate::ledger::{SourceState, Status};
use crate::loader::Notes;

/// From the coarsest to the finest: the fields of a thing's id and of its name, and what it is
/// called.
const LEVELS: [([&str; 2], &str); 3] = [
    (["campaign_id", "campaign"], "campaign"),
    (["ad_set_id", "ad_set"], "ad set"),
    (["ad_id", "ad"], "ad"),
];
const ACCOUNT: [&str; 2] = ["account_id", "account"];
const OTHER_TEXTS: [&str; 3] = ["platform", "folder", "currency"];
/// A report's last days are still being restated, or were not over when it was made.
const OPEN_DAYS: i32 = 3;
/// Two reports of one account differ on settled days by less than this share of the larger.
const WIDE: f64 = 1.0 / 3.0;
/// A platform takes back less than this share of a spend, for invalid clicks.
const RESTATED: f64 = 0.03;
/// This many rows with the same figures under other names are no coincidence.
const TWINS: usize = 3;

/// Rows by their file and line.
pub(crate) type Losers = PlHashSet<(u32, u32)>;
type Form = BTreeSet<String>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    identity: u128,
    days: (i32, i32),
    file: u32,
    row: u32,
    /// Which of the two forms that are compared it has.
    side: bool,
}

/// What a newer file replaces of an older one.
#[derive(Default)]
struct Replacement {
    rows: usize,
    old: Money,
    new: Money,
    /// Over the settled days of an account that nothing names: the larger of the two spends, and
    /// their difference.
    settled: (f64, f64),
    changes_currency: bool,
    /// A breakdown that only the newer file has.
    narrower: Option<String>,
    /// The spend that went where the newer file has fewer rows.
    thinned: f64,
    example: u32,
}

pub(crate) struct Contest<'a> {
    loader: &'a Loader<'a>,
    state: &'a SourceState,
    rows: DataFrame,
    /// The columns by which some file is broken down, such as the device.
    breakdowns: Vec<String>,
    files: Vec<u32>,
    /// A row without dates covers all time.
    days: Vec<(i32, i32)>,
    spend: Vec<Money>,
    last_days: BTreeMap<u32, i32>,
    has_lost: Vec<bool>,
    replacements: BTreeMap<(u32, u32), Replacement>,
}

impl<'a> Contest<'a> {
    /// The rows that do not count, and warnings that hold until the files change. Replacements by
    /// `fresh` files go to `notes`.
    pub fn settle(
        loader: &'a Loader<'a>,
        state: &'a SourceState,
        fresh: &BTreeSet<u32>,
        notes: &mut Notes,
    ) -> Result<(Losers, Vec<String>)> {
        let files = contenders(state);
        if files.is_empty() {
            return Ok(Default::default());
        }
        let mut contest = Self::read(loader, state, &files)?;
        let mut warnings = Vec::new();
        if loader.spec.overlap != Some(Overlap::KeepAll) {
            let forms = Vec::from_iter(contest.forms()?);
            for (index, first) in forms.iter().enumerate() {
                forms[index..]
                    .iter()
                    .try_for_each(|second| contest.compare(first, second))?;
            }
            contest.review(fresh, notes)?;
            warnings.extend(contest.twins()?);
        }
        let places = contest
            .files
            .iter()
            .copied()
            .zip(contest.rows.column(LINE_COLUMN)?.u32()?.into_no_null_iter());
        Ok((
            places
                .zip(&contest.has_lost)
                .filter_map(|(place, has_lost)| has_lost.then_some(place))
                .collect(),
            warnings,
        ))
    }

    fn read(loader: &'a Loader<'a>, state: &'a SourceState, files: &[u32]) -> Result<Self> {
        let (spec, timezone) = (loader.spec, loader.settings.timezone);
        let field = |name: Option<&str>, alias: &str, otherwise: DataType| {
            name.filter(|name| spec.fields.contains_key(*name))
                .map_or(lit(NULL).cast(otherwise), frame::named)
                .alias(alias)
        };
        let texts = LEVELS
            .iter()
            .flat_map(|(fields, _)| *fields)
            .chain(ACCOUNT)
            .chain(OTHER_TEXTS);
        let mut columns: Vec<Expr> = texts
            .map(|name| field(Some(name), name, DataType::String))
            .collect();
        columns.extend([
            field(
                spec.period_start.as_deref(),
                "first",
                calendar::timestamp_type(timezone),
            ),
            field(
                spec.event_time.as_deref(),
                "last",
                calendar::timestamp_type(timezone),
            ),
            field(spec.value.as_deref(), "spend", money::DATA_TYPE),
            field(Some("impressions"), "impressions", money::DATA_TYPE),
            col(FILE_COLUMN),
            col(LINE_COLUMN),
        ]);
        let stored = loader
            .files
            .scan_stored(&[&state.rows[..], &state.replaced].concat())?;
        let is_breakdown = |(name, kind): &(&PlSmallStr, &DataType)| {
            !spec.fields.contains_key(name.as_str())
                && (kind.is_string() || kind.is_integer())
                && marketkit_ingest::is_breakdown(name)
        };
        let breakdowns: Vec<String> = frame::schema_of(&stored)?
            .iter()
            .filter(is_breakdown)
            .map(|(name, _)| name.to_string())
            .collect();
        columns.extend(
            breakdowns
                .iter()
                .map(|name| frame::named(name).cast(DataType::String)),
        );
        let is_wanted = col(FILE_COLUMN).is_in(
            lit(Series::new("".into(), files).implode()?.into_series()),
            false,
        );
        let rows = frame::collect(stored.filter(is_wanted).select(columns))?;

        let files: Vec<u32> = rows
            .column(FILE_COLUMN)?
            .u32()?
            .into_no_null_iter()
            .collect();
        let days: Vec<(i32, i32)> = (frame::days(&rows, "first")?
            .into_iter()
            .zip(frame::days(&rows, "last")?))
        .map(|(first, last)| first.zip(last).unwrap_or((i32::MIN, i32::MAX)))
        .collect();
        let day = |instant: i64| {
            calendar::local(instant, timezone)
                .map_or(i32::MAX, |time| calendar::day_number(time.date_naive()))
        };
        let cuts: BTreeMap<u32, i32> = state
            .entries
            .iter()
            .filter_map(|entry| {
                if let Status::Overwritten(cut) = entry.status {
                    Some((entry.id, day(cut)))
                } else {
                    None
                }
            })
            .collect();
        Ok(Self {
            has_lost: files
                .iter()
                .zip(&days)
                .map(|(file, days)| cuts.get(file).is_some_and(|&cut| days.1 >= cut))
                .collect(),
            last_days: state
                .entries
                .iter()
                .filter_map(|entry| Some((entry.id, day(entry.tally.span?.1))))
                .collect(),
            spend: money::millionths(rows.column("spend")?)?
                .iter()
                .map(|spend| Money(spend.unwrap_or(0)))
                .collect(),
            replacements: BTreeMap::new(),
            loader,
            state,
            rows,
            breakdowns,
            files,
            days,
        })
    }

    /// The rows that stand, by the naming fields that their file fills.
    fn forms(&self) -> Result<BTreeMap<Form, Vec<IdxSize>>> {
        let mut of_file: BTreeMap<u32, Form> = BTreeMap::new();
        for name in LEVELS
            .iter()
            .flat_map(|(fields, _)| *fields)
            .chain(ACCOUNT)
            .chain(self.breakdowns.iter().map(String::as_str))
        {
            let filled = self
                .files
                .iter()
                .zip(self.rows.column(name)?.str()?.iter())
                .filter_map(|(file, text)| text.map(|_| *file));
            filled
                .collect::<PlHashSet<u32>>()
                .into_iter()
                .for_each(|file| _ = of_file.entry(file).or_default().insert(name.into()));
        }
        let (mut forms, mut row) = (BTreeMap::<Form, Vec<IdxSize>>::new(), 0);
        for run in self.files.chunk_by(|a, b| a == b) {
            let standing = (row..row + run.len())
                .filter(|&row| !self.has_lost[row])
                .map(|row| row as IdxSize);
            forms
                .entry(of_file.get(&run[0]).cloned().unwrap_or_default())
                .or_default()
                .extend(standing);
            row += run.len();
        }
        Ok(forms)
    }

    /// Plays the files of one form against those of another, or against each other.
    fn compare(
        &mut self,
        (first, first_rows): &(Form, Vec<IdxSize>),
        (second, second_rows): &(Form, Vec<IdxSize>),
    ) -> Result<()> {
        let shared = |fields: &[&'static str; 2]| {
            fields
                .iter()
                .copied()
                .find(|name| first.contains(*name) && second.contains(*name))
        };
        let finest = |form: &Form| {
            LEVELS
                .iter()
                .rposition(|(fields, _)| fields.iter().any(|name| form.contains(*name)))
        };
        let (account, grains, is_one_form) = (
            shared(&ACCOUNT),
            [first, second].map(finest),
            first == second,
        );
        let breakdowns = self.breakdowns.clone();
        let only_in = |own: &Form, other: &Form| {
            breakdowns
                .iter()
                .find(|name| own.contains(*name) && !other.contains(*name))
        };
        let narrower = [only_in(first, second), only_in(second, first)];
        let key: Vec<&str> = ["platform", account.unwrap_or("folder")]
            .into_iter()
            .chain(LEVELS.iter().filter_map(|(fields, _)| shared(fields)))
            .chain(
                breakdowns
                    .iter()
                    .filter(|name| first.contains(*name) && second.contains(*name))
                    .map(String::as_str),
            )
            .collect();
        let is_comparable = grains[0] == grains[1]
            && grains[0].is_none_or(|level| shared(&LEVELS[level].0).is_some());

        let mut claims = Vec::new();
        for (side, rows) in [(false, first_rows), (true, second_rows)]
            .into_iter()
            .take(if is_one_form { 1 } else { 2 })
        {
            let lower: Vec<Expr> = key
                .iter()
                .map(|name| frame::named(name).str().to_lowercase())
                .collect();
            let names = self
                .rows
                .select(key.iter().copied())?
                .take(&IdxCa::from_slice("".into(), rows))?
                .lazy()
                .select(lower)
                .collect()?;
            let claim = |(identity, &row): (u128, &IdxSize)| Claim {
                identity,
                days: self.days[row as usize],
                file: self.files[row as usize],
                row,
                side,
            };
            claims.extend(hashes(names.columns())?.into_iter().zip(rows).map(claim));
        }
        claims.sort_unstable();
        let state = self.state;
        let are_rivals = |a: &Claim, b: &Claim| {
            a.file != b.file
                && (is_one_form || a.side != b.side)
                && !state.are_parts(a.file, b.file)
        };
        for same_thing in claims.chunk_by(|a, b| a.identity == b.identity) {
            let mut open: Vec<Claim> = Vec::new();
            for period in same_thing.chunk_by(|a, b| a.days == b.days) {
                let versions: Vec<&[Claim]> = period.chunk_by(|a, b| a.file == b.file).collect();
                open.retain(|claim| claim.days.1 >= period[0].days.0);
                for own in versions.iter().map(|version| version[0]) {
                    if let Some(other) = open.iter().find(|other| {
                        are_rivals(other, &own) && (other.days != own.days || !is_comparable)
                    }) {
                        return Err(self.clash([other, &own], grains, is_comparable));
                    }
                    // Whatever clashes with a file's earlier period clashes with its longest one
                    // too.
                    match open.iter_mut().find(|other| other.file == own.file) {
                        Some(other) if other.days.1 < own.days.1 => *other = own,
                        Some(_) => {}
                        None => open.push(own),
                    }
                }
                for (index, old) in versions.iter().enumerate() {
                    if let Some(new) = versions[index + 1..]
                        .iter()
                        .find(|new| are_rivals(&old[0], &new[0]))
                    {
                        self.replace(
                            old,
                            new,
                            account.is_some(),
                            narrower[usize::from(new[0].side)],
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn replace(
        &mut self,
        old: &[Claim],
        new: &[Claim],
        names_account: bool,
        narrower: Option<&String>,
    ) {
        let [before, after] = [old, new].map(|claims| {
            claims
                .iter()
                .map(|claim| self.spend[claim.row as usize])
                .sum::<Money>()
        });
        let ((first, last), older) = (old[0].days, old[0].file);
        let settled_until = self
            .last_days
            .get(&older)
            .map_or(f64::MIN, |last| f64::from(last - OPEN_DAYS));
        let settled = ((settled_until - f64::from(first) + 1.0)
            / (f64::from(last) - f64::from(first) + 1.0))
            .clamp(0.0, 1.0);
        let is_unnamed = !names_account && self.text("folder", old[0].row).is_none();
        let currencies = self
            .text("currency", old[0].row)
            .zip(self.text("currency", new[0].row));
        let changes_currency =
            currencies.is_some_and(|(old, new)| !marketkit_core::currency::same_currency(old, new));
        let replacement = self.replacements.entry((older, new[0].file)).or_default();
        (replacement.rows, replacement.example) = (replacement.rows + old.len(), old[0].row);
        (replacement.old, replacement.new) = (replacement.old + before, replacement.new + after);
        replacement.thinned += if new.len() < old.len() {
            (before - after).to_f64()
        } else {
            0.0
        };
        replacement.narrower = narrower.cloned();
        if is_unnamed {
            let larger = before.to_f64().abs().max(after.to_f64().abs());
            replacement.settled.0 += settled * larger;
            replacement.settled.1 +=
                ((before - after).to_f64().abs() - (1.0 - settled) * larger).max(0.0);
            replacement.changes_currency |= changes_currency;
        }
        old.iter()
            .for_each(|claim| self.has_lost[claim.row as usize] = true);
    }

    /// Tells of what the `fresh` files replace, and stops where they may be of another account.
    fn review(&self, fresh: &BTreeSet<u32>, notes: &mut Notes) -> Result<()> {
        for (&(older, newer), replacement) in self
            .replacements
            .iter()
            .filter(|((older, newer), _)| fresh.contains(older) || fresh.contains(newer))
        {
            let Replacement {
                rows,
                old,
                new,
                settled: (larger, difference),
                changes_currency,
                example,
                ..
            } = *replacement;
            let (older, newer, currency) = (
                self.state.file_name(older),
                self.state.file_name(newer),
                self.text("currency", example),
            );
            let told = format!(
                "{newer} replaces {} of {older}: a spend of {} becomes {}",
                counted(rows, "row"),
                old.rounded(currency),
                new.rounded(None)
            );
            let sign = match &replacement.narrower {
                Some(breakdown) if new.to_f64() < (1.0 - RESTATED) * old.to_f64() => {
                    Some(format!("It is broken down by {}", quoted(breakdown)))
                }
                _ => (replacement.thinned > RESTATED * old.to_f64())
                    .then(|| "It has fewer rows for the same days".into()),
            };
            if let Some(sign) = sign.filter(|_| self.loader.spec.overlap.is_none()) {
                return Err(Error::failed(format!("{told}. {sign}, and may be filtered to a part of the spend"))
                    .fix(format!("export it without the filter, or move it away; if it is the whole spend, set `overlap = \"newer\"` under [sources.{}]", self.loader.source))
                    .about("overlap"));
            }
            if self.loader.spec.overlap.is_none()
                && (changes_currency || difference > WIDE * larger)
            {
                let sign = if changes_currency {
                    "The currency differs"
                } else {
                    "That much does not change on days that were long settled"
                };
                return Err(Error::failed(format!("{told}. {sign}, so it may be of another account"))
                    .fix(format!("export with an account column, or put each account's files in a subfolder of its own; if it is the same account, set `overlap = \"newer\"` under [sources.{}]", self.loader.source))
                    .about("overlap"));
            }
            notes.push((Severity::Info, told));
        }
        Ok(())
    }

    fn clash(&self, claims: [&Claim; 2], grains: [Option<usize>; 2], is_comparable: bool) -> Error {
        let [a, b] = claims.map(|claim| {
            let names = LEVELS
                .iter()
                .rev()
                .flat_map(|(fields, _)| fields.iter().rev())
                .chain(&["platform"]);
            let name = names
                .filter_map(|field| self.text(field, claim.row))
                .next()
                .map_or("all".into(), quoted);
            let days = match claim.days {
                (i32::MIN, _) => "without dates".into(),
                (first, last) if first == last => format!("on {}", calendar::format_day(first)),
                (first, last) => format!(
                    "from {} to {}",
                    calendar::format_day(first),
                    calendar::format_day(last)
                ),
            };
            let grain = grains[usize::from(claim.side)].map_or("account", |level| LEVELS[level].1);
            format!(
                "{} has the {grain} {name} {days}",
                self.state.file_name(claim.file)
            )
        });
        let why = if is_comparable {
            "The periods overlap only in part"
        } else {
            "That may be the same spend at two grains"
        };
        Error::failed(format!("two files clash: {a}, and {b}. {why}, so they can neither add up nor replace each other")).fix(
            "keep one: move the other away and, if a run has loaded it, call `marketkit forget file NAME`. Files of different accounts go in subfolders",
        )
    }

    /// Rows of two files that count, and have the same figures under other names.
    fn twins(&self) -> Result<Option<String>> {
        let figures = hashes(
            self.rows
                .select(["first", "last", "spend", "impressions"])?
                .columns(),
        )?;
        let impressions = money::millionths(self.rows.column("impressions")?)?;
        let (mut first_seen, mut pairs) = (
            PlHashMap::<u128, u32>::default(),
            BTreeMap::<(u32, u32), BTreeSet<Money>>::new(),
        );
        for (row, impressions) in impressions
            .iter()
            .enumerate()
            .filter(|&(row, _)| !self.has_lost[row])
        {
            if impressions > Some(1_000 * money::UNIT) {
                let (own, other) = (
                    self.files[row],
                    *first_seen.entry(figures[row]).or_insert(self.files[row]),
                );
                if own != other {
                    pairs
                        .entry((own.min(other), own.max(other)))
                        .or_default()
                        .insert(self.spend[row]);
                }
            }
        }
        Ok(pairs.iter().find(|(_, spends)| spends.len() >= TWINS).map(|(&(a, b), _)| {
            let (a, b) = (self.state.file_name(a), self.state.file_name(b));
            format!("{a} and {b} have rows with the same days, spend and impressions, under other names or accounts, and both count. If an ad set or an ad was renamed, export with its id; if they are of one account, put them in one folder.")
        }))
    }

    fn text(&self, field: &str, row: u32) -> Option<&str> {
        self.rows.column(field).ok()?.str().ok()?.get(row as usize)
    }
}

/// The files that share a day with another, or were overwritten. A folder of daily exports has
/// none.
pub(crate) fn contenders(state: &SourceState) -> Vec<u32> {
    let filled = state
        .entries
        .iter()
        .filter(|entry| entry.tally.data_rows() > 0);
    let mut spans: Vec<((i64, i64), u32)> = filled
        .map(|entry| (entry.tally.span.unwrap_or((i64::MIN, i64::MAX)), entry.id))
        .collect();
    spans.sort_unstable();
    let overwritten = state
        .entries
        .iter()
        .filter(|entry| matches!(entry.status, Status::Overwritten(_)));
    let (mut files, mut reach): (Vec<u32>, Option<i64>) =
        (overwritten.map(|entry| entry.id).collect(), None);
    for (index, &((first, last), file)) in spans.iter().enumerate() {
        files.extend(
            (reach >= Some(first)
                || spans
                    .get(index + 1)
                    .is_some_and(|((next, _), _)| *next <= last))
            .then_some(file),
        );
        reach = reach.max(Some(last));
    }
    files
}
