//! Cutting a stage's inputs into shards, and putting their results together.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_store::rows::fingerprint;
use marketkit_store::{Files, Part, Parts, row_count};
use serde_json::json;

use super::demand::{self, Demand};
use super::task::{Computation, Made, Phase, Piece, ShardTask};
use super::workers::Workers;
use crate::plan::StepPlan;
use crate::view::{View, Views};

const MAX_SHARDS: u64 = 4_096;
/// Fewer rows are not worth a trip to Spark.
const MIN_TO_SEND: u64 = 1_000;

/// The result of a phase over all its shards.
pub(crate) struct Gathered {
    pub tables: BTreeMap<String, Parts>,
    pub findings: Findings,
    pub shards: usize,
}

/// The rows of each split table that are worked on together.
struct Shard {
    /// Among those of the key's first column.
    number: usize,
    pieces: BTreeMap<String, Piece>,
}

/// Runs the parts of one step's stage.
pub(crate) struct Splitter<'a> {
    pub step: &'a StepPlan,
    pub files: &'a Files,
    pub workers: &'a Workers,
    pub context: &'a Context,
}

impl Splitter<'_> {
    /// How many shards the work needs: a power of two, so that finer ones of an earlier step can be
    /// put together.
    pub fn shard_count(&self, demand: &Demand, views: &Views) -> Result<usize> {
        let (memory, share) = (&self.workers.memory, self.workers.share());
        let (split, whole) = (
            demand::bytes(&demand.split, views),
            demand::bytes(&demand.whole, views),
        );
        memory.require(whole, || demand.describe_whole(views))?;
        let is_large = demand
            .split
            .iter()
            .any(|(table, _)| demand::rows(table, views) >= MIN_TO_SEND);
        let min_shards = match &self.workers.spark {
            Some(spark) if is_large && !self.step.properties.needs_secret => {
                spark.parallelism()?.max(2)
            }
            _ if split + whole <= memory.room() => return Ok(1),
            _ => 2,
        };
        let needed = split.div_ceil(share.saturating_sub(whole).max(share / 4).max(1));
        Ok(needed.max(min_shards).min(MAX_SHARDS).next_power_of_two() as usize)
    }

    /// Runs a `phase` of the stage on `views`, in as many shards as it needs.
    pub fn run(&self, phase: Phase, demand: &Demand, views: &Views) -> Result<Gathered> {
        let count = self.shard_count(demand, views)?;
        let mut all = BTreeMap::new();
        for (table, _) in demand.split.iter().chain(&demand.whole) {
            let view = views
                .get(table)
                .ok_or_else(|| Error::usage(format!("the table `{table}` was not given")))?;
            let columns = frame::schema_of(&view.scan(self.files)?)?
                .iter_names()
                .map(ToString::to_string)
                .collect();
            all.insert(
                table.clone(),
                Piece {
                    view: view.clone(),
                    rows: None,
                    columns,
                },
            );
        }
        let main = demand
            .split
            .first()
            .map_or(String::new(), |(table, _)| table.clone());
        let key: Vec<String> = match &demand.scope {
            Scope::Key(key) => {
                let is_everywhere = |name: &&String| {
                    demand
                        .split
                        .iter()
                        .all(|(table, _)| all[table].columns.contains(name))
                };
                key.iter().filter(is_everywhere).cloned().collect()
            }
            _ => Vec::new(),
        };
        let shards = match (&demand.scope, demand.split.len()) {
            _ if count > 1 && !key.is_empty() => self.by_key(demand, &all, &key, count)?,
            (Scope::Row, 1) if count > 1 => {
                let shard = |piece| Shard {
                    number: 0,
                    pieces: [(main.clone(), piece)].into(),
                };
                slices(&all[&main], count as u64)
                    .into_iter()
                    .map(shard)
                    .collect()
            }
            _ => vec![Shard {
                number: 0,
                pieces: BTreeMap::new(),
            }],
        };

        let task = |shard: &Shard| {
            let inputs: BTreeMap<String, Piece> = all
                .clone()
                .into_iter()
                .chain(shard.pieces.clone())
                .collect();
            let bytes = held(&demand.split, &inputs) + held(&demand.whole, &all);
            let (stage, parameters) = (self.step.kind.name.into(), self.step.parameters.clone());
            let computation = Computation {
                stage,
                parameters,
                context: self.context.clone(),
                phase,
                inputs,
                main: main.clone(),
            };
            (ShardTask::Compute(Box::new(computation)), bytes)
        };
        let replies = self.workers.execute(
            shards.iter().map(task).collect(),
            self.step.kind,
            self.files,
        )?;

        let mut gathered = Gathered {
            tables: BTreeMap::new(),
            findings: Findings::default(),
            shards: shards.len(),
        };
        let mut made: BTreeMap<String, Vec<Made>> = BTreeMap::new();
        for reply in replies {
            gathered.findings.absorb(reply.findings);
            reply
                .tables
                .into_iter()
                .for_each(|(table, own)| made.entry(table).or_default().push(own));
        }
        for (table, made) in made {
            let parts = match made.as_slice() {
                [Made::Unchanged(columns), ..]
                    if all[&main].view.cut.is_none()
                        && made.iter().all(|own| matches!(own, Made::Unchanged(_))) =>
                {
                    let rows = Piece {
                        columns: columns.clone(),
                        ..all[&main].clone()
                    };
                    self.files.reordered(
                        &rows.view.parts,
                        &frame::schema_of(&rows.scan(self.files)?)?,
                    )?
                }
                _ => {
                    let mut by_number = vec![Parts::new(); count];
                    for (shard, own) in shards.iter().zip(made) {
                        by_number[shard.number].extend(match own {
                            Made::Files(parts) => parts,
                            Made::Unchanged(columns) => {
                                let given = shard.pieces.get(&main).unwrap_or(&all[&main]);
                                self.files.sink(
                                    Piece {
                                        columns,
                                        ..given.clone()
                                    }
                                    .scan(self.files)?,
                                )?
                            }
                        });
                    }
                    let parts = with_rows(by_number.concat());
                    if let (Some(column), 2..) = (key.first(), count) {
                        let name = partitioning_name(&View::whole(parts.clone()), column);
                        self.workers.partitioned.lock().insert(name, by_number);
                    }
                    parts
                }
            };
            gathered.tables.insert(table, parts);
        }
        Ok(gathered)
    }

    /// Shards by the key's first column, which neighbouring steps tend to share. One that a single
    /// value makes too large is partitioned again by the whole key.
    fn by_key(
        &self,
        demand: &Demand,
        all: &BTreeMap<String, Piece>,
        key: &[String],
        count: usize,
    ) -> Result<Vec<Shard>> {
        let mut shards: Vec<Shard> = (0..count)
            .map(|number| Shard {
                number,
                pieces: BTreeMap::new(),
            })
            .collect();
        for (table, _) in &demand.split {
            // Held while partitioning, so that two steps on one table partition it once.
            let mut partitioned = self.workers.partitioned.lock();
            let name = partitioning_name(&all[table].view, &key[0]);
            if partitioned
                .get(&name)
                .is_none_or(|known| known.len() < count)
            {
                partitioned.insert(name.clone(), self.partition(&all[table], &key[..1], count)?);
            }
            for shard in &mut shards {
                let parts: Parts = partitioned[&name]
                    .iter()
                    .skip(shard.number)
                    .step_by(count)
                    .flatten()
                    .cloned()
                    .collect();
                shard
                    .pieces
                    .insert(table.clone(), shard_piece(&all[table], parts));
            }
        }
        let (share, mut even) = (self.workers.share(), Vec::new());
        for shard in shards {
            let count = held(&demand.split, &shard.pieces)
                .div_ceil(share)
                .min(MAX_SHARDS) as usize;
            if count <= 2 || key.len() == 1 {
                even.push(shard);
                continue;
            }
            let mut finer: Vec<Shard> = (0..count)
                .map(|_| Shard {
                    pieces: BTreeMap::new(),
                    ..shard
                })
                .collect();
            for (table, piece) in &shard.pieces {
                for (own, parts) in finer.iter_mut().zip(self.partition(piece, key, count)?) {
                    own.pieces.insert(table.clone(), shard_piece(piece, parts));
                }
            }
            even.extend(finer);
        }
        let first = even
            .iter()
            .position(|shard| shard.pieces.values().any(|piece| stored_rows(piece) > 0))
            .unwrap_or(0);
        let is_needed = |(index, shard): &(usize, Shard)| {
            *index == first || shard.pieces.values().any(|piece| stored_rows(piece) > 0)
        };
        Ok(even
            .into_iter()
            .enumerate()
            .filter(is_needed)
            .map(|(_, shard)| shard)
            .collect())
    }

    /// The files of each of `count` shards of `table`, which is partitioned a slice at a time.
    fn partition(&self, table: &Piece, key: &[String], count: usize) -> Result<Vec<Parts>> {
        let bytes = table.view.bytes(self.files)?;
        let slices = slices(
            table,
            bytes
                .div_ceil(self.workers.share() / 2)
                .clamp(2, MAX_SHARDS),
        );
        let each = 2 * bytes / slices.len() as u64;
        let tasks = slices.into_iter().map(|piece| {
            (
                ShardTask::Partition {
                    piece,
                    key: key.to_vec(),
                    count,
                },
                each,
            )
        });
        let mut shards = vec![Parts::new(); count];
        for reply in self
            .workers
            .execute(tasks.collect(), self.step.kind, self.files)?
        {
            shards
                .iter_mut()
                .zip(reply.partitioned)
                .for_each(|(shard, part)| shard.push(part));
        }
        Ok(shards)
    }
}

/// Names the partitioning of a table by a column.
fn partitioning_name(view: &View, column: &str) -> String {
    let files: Vec<&str> = view
        .parts
        .iter()
        .filter(|part| part.rows > 0)
        .flat_map(Part::files)
        .map(|part| part.file.as_str())
        .collect();
    fingerprint(json!([files, view.cut, column]).to_string())
}

/// A shard of `table`. One without files still has the table's columns.
fn shard_piece(table: &Piece, parts: Parts) -> Piece {
    if parts.is_empty() {
        return Piece {
            rows: Some((0, 0)),
            ..table.clone()
        };
    }
    Piece {
        view: View::whole(with_rows(parts)),
        rows: None,
        columns: table.columns.clone(),
    }
}

/// `table` in at most `count` even ranges of rows.
fn slices(table: &Piece, count: u64) -> Vec<Piece> {
    let rows = stored_rows(table);
    let each = rows.div_ceil(count).max(1);
    let slice = |first: u64| Piece {
        rows: Some((first, each.min(rows - first))),
        ..table.clone()
    };
    (0..rows.max(1)).step_by(each as usize).map(slice).collect()
}

fn stored_rows(piece: &Piece) -> u64 {
    piece
        .rows
        .map_or(row_count(&piece.view.parts), |(_, count)| count)
}

fn held(tables: &[(String, u32)], pieces: &BTreeMap<String, Piece>) -> u64 {
    tables
        .iter()
        .map(|(table, bytes)| stored_rows(&pieces[table]) * u64::from(*bytes))
        .sum()
}

/// Without empty files, unless one has to hold the columns.
pub(super) fn with_rows(mut parts: Parts) -> Parts {
    let first = parts.first().cloned();
    parts.retain(|part| part.rows > 0);
    if parts.is_empty() {
        first.into_iter().collect()
    } else {
        parts
    }
}
