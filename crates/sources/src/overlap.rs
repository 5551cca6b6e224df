//! Which rows count where files overlap: of each key, those in the newest file that has it.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;

use marketkit_core::codes::hashes;
use marketkit_core::frame::{FILE_COLUMN, LINE_COLUMN};
use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;
use marketkit_ingest::{IfEmpty, Overlap};
use marketkit_store::{Part, Parts, row_count};

use crate::Loader;
use crate::ledger::{SourceState, Status};
use crate::loader::{Notes, Stored};
use crate::restated::{Contest, Losers};

/// What a row's claim takes while the files are compared.
const CLAIM_BYTES: u64 = 80;

/// A change to a source's files, to be applied to its rows.
pub struct Placing<'a> {
    pub loader: &'a Loader<'a>,
    /// The entries whose stored rows go.
    pub removed: BTreeSet<u32>,
    /// The entries that have just been read, and their rows.
    pub fresh: BTreeSet<u32>,
    pub new: Stored,
    /// Whether rows that are already stored may have to change places among themselves.
    pub rearrange: bool,
}

/// A row's part in the contest.
struct Claim {
    /// `None` for a row without a key, which contests nothing.
    identity: Option<u128>,
    file: u32,
    is_cut_off: bool,
}

impl Loader<'_> {
    /// `parts` without the rows from the entries `ids`.
    pub(crate) fn without_files(&self, parts: &Parts, ids: &BTreeSet<u32>) -> Result<Parts> {
        if ids.is_empty() {
            return Ok(parts.clone());
        }
        let gone = Series::new("".into(), ids.iter().copied().collect::<Vec<u32>>())
            .implode()?
            .into_series();
        self.files.filter_parts(parts, |rows| {
            Ok(rows.filter(col(FILE_COLUMN).is_in(lit(gone.clone()), false).not()))
        })
    }
}

impl Loader<'_> {
    /// `state` without the rows of the `removed` files, and with those that they had replaced.
    pub fn forget_files(&self, state: SourceState, removed: BTreeSet<u32>) -> Result<SourceState> {
        let mut state = self.without_damage(state)?;
        Placing {
            loader: self,
            removed,
            fresh: BTreeSet::new(),
            new: Stored::default(),
            rearrange: true,
        }
        .apply(&mut state, &mut Vec::new())?;
        Ok(state)
    }
}

impl Placing<'_> {
    pub fn apply(self, state: &mut SourceState, notes: &mut Notes) -> Result<()> {
        let files = self.loader.files;
        for parts in [
            &mut state.rows,
            &mut state.replaced,
            &mut state.aside,
            &mut state.rejects,
        ] {
            *parts = self.loader.without_files(parts, &self.removed)?;
        }
        let rearrange = self.rearrange || !self.removed.is_empty();
        if rearrange || !self.new.rows.is_empty() {
            let is_alone = matches!(state.entries.as_slice(), [only] if !matches!(only.status, Status::Overwritten(_)))
                && state.replaced.is_empty();
            let is_by_period = self.loader.spec.period_start.is_some();
            let winners = if is_alone || is_by_period {
                PlHashMap::default()
            } else {
                self.winners(state, rearrange)?
            };
            state.rows.extend(self.new.rows.iter().cloned());
            state.aside.extend(self.new.aside.iter().cloned());
            state.rejects.extend(self.new.rejects.iter().cloned());
            if is_by_period {
                crate::renamed::follow_renames(self.loader, state, notes)?;
                let losers;
                (losers, state.warnings) = Contest::settle(self.loader, state, &self.fresh, notes)?;
                if !losers.is_empty() || !state.replaced.is_empty() {
                    self.sort_out(state, true, |part, _| self.standing(part, &losers))?;
                }
            } else if !winners.is_empty() || (rearrange && !is_alone) {
                let counts = |claim: Claim| {
                    !claim.is_cut_off
                        && claim
                            .identity
                            .and_then(|identity| winners.get(&identity))
                            .is_none_or(|&winner| winner == claim.file)
                };
                self.sort_out(state, rearrange, |part, state| {
                    Ok(self.claims(part, state, lit(true))?.map(counts).collect())
                })?;
            }
            [&mut state.replaced, &mut state.aside]
                .into_iter()
                .for_each(|parts| parts.retain(|part| part.rows > 0));
            for parts in [
                &mut state.rows,
                &mut state.replaced,
                &mut state.aside,
                &mut state.rejects,
            ] {
                *parts = files.tidy(std::mem::take(parts))?;
            }
        }
        self.loader.update_sums(state)
    }

    fn standing(&self, part: &Part, losers: &Losers) -> Result<Vec<bool>> {
        let places = frame::collect(
            self.loader
                .files
                .scan_stored(from_ref(part))?
                .select([col(FILE_COLUMN), col(LINE_COLUMN)]),
        )?;
        let places = places
            .column(FILE_COLUMN)?
            .u32()?
            .into_no_null_iter()
            .zip(places.column(LINE_COLUMN)?.u32()?.into_no_null_iter());
        Ok(places.map(|place| !losers.contains(&place)).collect())
    }

    /// Without a key, only rows of one time can be the same row.
    fn are_apart_in_time(&self, state: &SourceState) -> bool {
        let spec = self.loader.spec;
        let mut spans: Vec<(i64, i64)> = state
            .entries
            .iter()
            .filter_map(|entry| entry.tally.span)
            .collect();
        spans.sort_unstable();
        spec.key.is_none()
            && spec
                .event_time
                .as_ref()
                .is_some_and(|time| spec.fields[time].if_empty == IfEmpty::Reject)
            && spans.windows(2).all(|pair| pair[0].1 < pair[1].0)
    }

    /// For each identity that several files have, the newest of them. Unless `everything` is
    /// looked at, only the identities in the new rows are.
    fn winners(&self, state: &SourceState, everything: bool) -> Result<PlHashMap<u128, u32>> {
        let spec = self.loader.spec;
        if spec.overlap == Some(Overlap::KeepAll) || self.are_apart_in_time(state) {
            return Ok(PlHashMap::default());
        }
        let new = [&self.new.rows[..], &self.new.aside].concat();
        let old: Vec<&Part> = state
            .rows
            .iter()
            .chain(
                state
                    .replaced
                    .iter()
                    .chain(&state.aside)
                    .filter(|_| everything),
            )
            .collect();
        let max_held = self.loader.settings.memory / CLAIM_BYTES;
        let is_narrow = !everything && !state.rows.is_empty();
        let near = if is_narrow {
            self.near(&new)?
        } else {
            lit(true)
        };
        // Where the claims do not fit in memory, each round takes those with some of the hashes.
        let held = row_count(&new)
            + old
                .iter()
                .filter(|_| everything)
                .map(|part| part.rows)
                .sum::<u64>();
        let (rounds, mut claims) = (
            u128::from(held.div_ceil(max_held.max(1)).max(1)),
            Vec::new(),
        );
        for round in 0..rounds {
            let standing =
                |part: &Part, near: Expr| {
                    let claims = self
                        .claims(part, state, near)?
                        .filter(|claim| !claim.is_cut_off);
                    let is_due = move |identity: &u128| rounds == 1 || identity % rounds == round;
                    Ok::<_, Error>(claims.filter_map(move |claim| {
                        Some((claim.identity.filter(is_due)?, claim.file))
                    }))
                };
            let of_new = |part| Ok(Vec::from_iter(standing(part, lit(true))?));
            let mut own: Vec<Vec<(u128, u32)>> = side_by_side(&new, of_new)?;
            let touched: PlHashSet<u128> = (own.iter().flatten())
                .filter(|_| is_narrow)
                .map(|&(identity, _)| identity)
                .collect();
            let counts = |(identity, _): &(u128, u32)| everything || touched.contains(identity);
            let of_old =
                |part: &&Part| Ok(Vec::from_iter(standing(part, near.clone())?.filter(counts)));
            own.extend(side_by_side(&old, of_old)?);
            let mut own = perhaps_shared(&own);
            own.sort_unstable();
            own.dedup();
            claims.extend(
                own.chunk_by(|a, b| a.0 == b.0)
                    .filter(|claims| claims.len() > 1)
                    .flatten()
                    .copied(),
            );
        }
        claims.sort_unstable();
        let mut contests: Vec<&[(u128, u32)]> =
            claims.chunk_by(|a: &(u128, u32), b| a.0 == b.0).collect();
        contests.retain(|claims| {
            !claims[1..]
                .iter()
                .all(|claim| state.are_parts(claims[0].1, claim.1))
        });
        if let (Some([a, b, ..]), None, None) = (contests.first(), &spec.key, spec.overlap) {
            let (a, b, rows) = (
                state.file_name(a.1),
                state.file_name(b.1),
                words::counted(contests.len(), "row"),
            );
            return Err(Error::failed(format!("files of `{}` share {rows}, such as {a} and {b}, and without a key these may be repeats or separate events", self.loader.source))
                .fix(format!("under [sources.{}], set `overlap = \"newer\"` to count them once or `overlap = \"keep_all\"` to count each", self.loader.source))
                .about("overlap"));
        }
        let mut shared: BTreeMap<[u32; 2], usize> = BTreeMap::new();
        contests
            .iter()
            .flat_map(|claims| claims.windows(2))
            .for_each(|pair| *shared.entry([pair[0].1, pair[1].1]).or_default() += 1);
        for (&pair, _) in shared
            .iter()
            .filter(|&(_, &keys)| keys == 1 && spec.overlap.is_none())
        {
            let rows = self
                .loader
                .files
                .scan_stored(&[&state.rows[..], &state.replaced, &self.new.rows].concat())?;
            if crate::paged::continues(rows, spec, pair)? {
                contests.retain(|claims| !claims.iter().map(|claim| claim.1).eq(pair));
            }
        }
        let pairs: BTreeSet<(u32, u32)> = contests
            .iter()
            .flat_map(|claims| claims.windows(2))
            .map(|pair| (pair[0].1, pair[1].1))
            .collect();
        let new_files = if pairs.is_empty() {
            BTreeSet::new()
        } else {
            self.files_in(&new)?
        };
        for &(older, newer) in pairs
            .iter()
            .filter(|(_, newer)| spec.overlap.is_none() && new_files.contains(newer))
        {
            self.require_versions(state, older, newer)?;
        }
        Ok(contests
            .into_iter()
            .filter_map(|claims| claims.last().copied())
            .collect())
    }

    fn files_in(&self, parts: &[Part]) -> Result<BTreeSet<u32>> {
        if parts.is_empty() {
            return Ok(BTreeSet::new());
        }
        let files = frame::collect(
            self.loader
                .files
                .scan_stored(parts)?
                .select([col(FILE_COLUMN).unique()]),
        )?;
        Ok(files
            .column(FILE_COLUMN)?
            .u32()?
            .into_no_null_iter()
            .collect())
    }

    /// True of every stored row that could be the same as one of `new`. Parquet's statistics then
    /// skip most others.
    fn near(&self, new: &[Part]) -> Result<Expr> {
        let spec = self.loader.spec;
        let time = spec
            .event_time
            .as_ref()
            .filter(|time| spec.fields[*time].if_empty == IfEmpty::Reject);
        let Some(column) = spec.key.as_ref().or(time).filter(|_| !new.is_empty()) else {
            return Ok(lit(true));
        };
        let values = frame::named(column);
        let ends = [
            values.clone().min().alias("least"),
            values.clone().max().alias("most"),
        ];
        let ends = frame::collect(self.loader.files.scan(new)?.select(ends))?;
        let end = |name: &str| {
            ends.column(name)
                .map(|end| lit(end.as_materialized_series().first()))
        };
        Ok(values
            .clone()
            .gt_eq(end("least")?)
            .and(values.lt_eq(end("most")?)))
    }

    /// Files can share keys without one correcting the other: two shops or two periods may each
    /// number their rows from 1, or a refund may carry its order's id. Replacing would then lose
    /// real rows.
    fn require_versions(&self, state: &SourceState, older: u32, newer: u32) -> Result<()> {
        let (spec, files) = (self.loader.spec, self.loader.files);
        let span = |id: u32| {
            state
                .entries
                .iter()
                .find(|entry| entry.id == id)
                .and_then(|entry| entry.tally.span)
        };
        let are_apart = span(older)
            .zip(span(newer))
            .is_some_and(|(a, b)| a.1 < b.0 || b.1 < a.0);
        let Some(key) = &spec.key else { return Ok(()) };

        let ids = spec
            .fields
            .iter()
            .filter(|(name, field)| field.kind == FieldType::Id && *name != key)
            .map(|(name, _)| frame::named(name));
        let who = concat_str(ids.chain([lit("")]).collect::<Vec<_>>(), "\0", true)
            .min()
            .alias("_who");
        let is_refund = spec
            .value
            .as_ref()
            .map_or(lit(false), |value| {
                frame::named(value).to_physical().max().lt(lit(0))
            })
            .alias("_refund");
        let rows =
            files.scan_stored(&[&state.rows[..], &state.replaced, &self.new.rows].concat())?;
        let of = |file: u32| {
            rows.clone()
                .filter(col(FILE_COLUMN).eq(lit(file)))
                .group_by([frame::named(key)])
                .agg([who.clone(), is_refund.clone()])
        };
        let shared = of(older)
            .inner_join(of(newer), frame::named(key), frame::named(key))
            .collect()?;
        let differ = |name: &str| {
            shared
                .column(name)?
                .not_equal_missing(shared.column(&format!("{name}_right"))?)
        };
        let is_named = shared.column("_who")?.str()?.not_equal("")
            & shared.column("_who_right")?.str()?.not_equal("");
        let strangers = (differ("_who")? & is_named).num_trues();
        let sign = match () {
            () if 2 * strangers > shared.height() && (are_apart || strangers > 2) => {
                "most of them belong to someone else in each"
            }
            () if are_apart && shared.height() > 0 && differ("_refund")?.all() => {
                "all of them are refunds in one of the two"
            }
            () => return Ok(()),
        };
        let (names, count) = (
            format!("{} and {}", state.file_name(older), state.file_name(newer)),
            words::counted(shared.height(), "value"),
        );
        Err(Error::failed(format!("{names} share {count} of `{key}`, and {sign}"))
            .fix(format!("under [sources.{}], set `overlap = \"keep_all\"` to count both files' rows, or `overlap = \"newer\"` if one corrects the other", self.loader.source))
            .about("overlap"))
    }

    /// Moves the rows that lose to `replaced` and, with `both_ways`, those that no longer do back.
    fn sort_out(
        &self,
        state: &mut SourceState,
        both_ways: bool,
        counts: impl Fn(&Part, &SourceState) -> Result<Vec<bool>>,
    ) -> Result<()> {
        let files = self.loader.files;
        let (mut rows, mut replaced) = (
            Parts::new(),
            if both_ways {
                Parts::new()
            } else {
                state.replaced.clone()
            },
        );
        for part in state
            .rows
            .iter()
            .chain(state.replaced.iter().filter(|_| both_ways))
        {
            let counts = BooleanChunked::from_slice("".into(), &counts(part, state)?);
            if counts.all() {
                rows.push(part.clone());
                continue;
            }
            // The table keeps a file even where it loses every row, since that holds its columns.
            if !counts.any() && !rows.is_empty() {
                replaced.push(part.clone());
                continue;
            }
            let stored = frame::collect(files.scan_stored(from_ref(part))?)?;
            rows.push(files.write(stored.filter(&counts)?)?);
            replaced.push(files.write(stored.filter(&!counts)?)?);
        }
        (state.rows, state.replaced) = (rows, replaced);
        Ok(())
    }

    /// A row's identity is its key or, where the source has none, its fields, or else all its
    /// columns. A refund that shares its sale's key is told from it, and from other refunds, by its
    /// time. Only rows that are `near` are read.
    fn claims(
        &self,
        part: &Part,
        state: &SourceState,
        near: Expr,
    ) -> Result<impl Iterator<Item = Claim> + use<>> {
        let claims = (part.rows > 0).then(|| self.claims_of_rows(part, state, near));
        Ok(claims.transpose()?.into_iter().flatten())
    }

    fn claims_of_rows(
        &self,
        part: &Part,
        state: &SourceState,
        near: Expr,
    ) -> Result<impl Iterator<Item = Claim> + use<>> {
        let (spec, files) = (self.loader.spec, self.loader.files);
        let mut identity: Vec<String> = spec
            .key
            .clone()
            .map_or_else(|| spec.fields.keys().cloned().collect(), |key| vec![key]);
        let plan = files.scan_stored(from_ref(part))?.filter(near);
        let mut columns: Vec<Expr> = identity.iter().map(|name| frame::named(name)).collect();
        if identity.is_empty() {
            identity = frame::schema_of(&files.scan(from_ref(part))?)?
                .iter_names()
                .map(ToString::to_string)
                .collect();
            identity.sort_by_key(|name| name.to_lowercase());
            columns = identity
                .iter()
                .map(|name| frame::named(name).cast(DataType::String))
                .collect();
        }
        if let (true, Some(value), Some(time)) =
            (spec.refunds_share_key, &spec.value, &spec.event_time)
        {
            let is_refund = frame::named(value).to_physical().lt(lit(0));
            columns.push(
                when(is_refund)
                    .then(frame::named(time).to_physical())
                    .otherwise(lit(NULL))
                    .alias("_refunded_at"),
            );
        }
        let identity_width = columns.len();
        let cuts: BTreeMap<u32, i64> = state
            .entries
            .iter()
            .filter_map(|entry| {
                if let Status::Overwritten(cut) = entry.status {
                    Some((entry.id, cut))
                } else {
                    None
                }
            })
            .collect();
        let time = spec
            .event_time
            .as_ref()
            .filter(|_| !cuts.is_empty())
            .map(|name| frame::named(name).to_physical().alias("_time"));
        let read = frame::collect(
            plan.select(
                columns
                    .into_iter()
                    .chain([col(FILE_COLUMN)])
                    .chain(time)
                    .collect::<Vec<_>>(),
            ),
        )?;

        let keys = &read.columns()[..identity_width];
        let has_key = keys[0].rechunk_validity().filter(|_| spec.key.is_some());
        let times = match read.column("_time") {
            Ok(times) => times.i64()?.to_vec(),
            Err(_) => Vec::new(),
        };
        let files = Vec::from_iter(read.column(FILE_COLUMN)?.u32()?.into_no_null_iter());
        let claim = move |(row, (identity, file)): (usize, (u128, u32))| Claim {
            identity: (has_key.as_ref().is_none_or(|has| has.get_bit(row))).then_some(identity),
            is_cut_off: times.get(row).is_some_and(|time| {
                cuts.get(&file)
                    .is_some_and(|&cut| time.is_none_or(|time| time >= cut))
            }),
            file,
        };
        Ok(hashes(keys)?.into_iter().zip(files).enumerate().map(claim))
    }
}

/// Of some identities with their files, all that several files have, and a few others. Two bits for
/// each of many slots show that far sooner than sorting them all.
fn perhaps_shared(claims: &[Vec<(u128, u32)>]) -> Vec<(u128, u32)> {
    const SLOTS_PER_CLAIM: usize = 8;
    let slots = SLOTS_PER_CLAIM * claims.iter().map(Vec::len).sum::<usize>();
    let words = slots.div_ceil(64).next_power_of_two();
    // The low bits may have chosen the round.
    let slot = |identity: u128| {
        let bits = (identity >> 64) as usize;
        ((bits / 64) & (words - 1), 1_u64 << (bits % 64))
    };
    let (mut once, mut twice) = (vec![0; words], vec![0; words]);
    for of_file in claims
        .iter()
        .flat_map(|own| own.chunk_by(|a, b| a.1 == b.1))
    {
        let slots = || of_file.iter().map(|claim| slot(claim.0));
        slots().for_each(|(word, bit)| twice[word] |= once[word] & bit);
        slots().for_each(|(word, bit)| once[word] |= bit);
    }
    let is_marked = |claim: &&(u128, u32)| {
        let (word, bit) = slot(claim.0);
        twice[word] & bit != 0
    };
    claims.iter().flatten().filter(is_marked).copied().collect()
}
