//! The memory that a query's joins, groupings, sorts and windows will take, measured on its rows
//! before any of them holds one.

use std::cell::{Cell, RefCell};

use marketkit_core::Need;
use marketkit_core::prelude::*;
use sqlparser::ast::Expr as Node;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::filter::{can_fail, conjuncts, keep_where};
use crate::planner::Planner;
use crate::relation::{Attribute, Relation};
use crate::window_frames::columns_in;

const SAMPLE_ROWS: IdxSize = 20_000;
const SAMPLE_KEYS: IdxSize = 200_000;
/// Polars adds up about so many groups as their rows come, and keeps the rows of any others.
const HOT_GROUPS: usize = 4_096;
/// A row's hash and its places in Polars' tables.
const OVERHEAD: u64 = 32;
/// Rows so few that they need not be measured.
const FEW_ROWS: u64 = 50_000;
const ADVICE: &str = "a query is split if it selects a column that all its joins, groupings and windows go by, sorts only by the names of its own columns, and feeds no merge by other columns";

/// A clause that holds rows.
#[derive(Clone, Copy)]
pub(crate) enum Holder<'a> {
    /// It is given the side that is looked up in, which stays until the query ends.
    Join,
    /// With its keys and its aggregates.
    Grouping(&'a [Attribute], &'a [Expr]),
    /// One that sorts all rows, by the name that a message has for it.
    Sort(&'static str),
    /// Any other that needs all rows at once.
    Whole(&'static str),
}

pub(crate) struct Footprint {
    pub room: u64,
    /// The query's words in lower case, unless it has a bare `*`. Columns of other names are read only
    /// from the `starred` tables, which it names before a `.*`.
    words: Option<PlHashSet<String>>,
    starred: PlHashSet<String>,
    of_joins: Cell<u64>,
    /// The most that is held at once.
    pub peak: RefCell<Option<Need>>,
}

impl Footprint {
    pub fn new(query: &[TokenWithSpan], room: u64) -> Self {
        let texts = Vec::from_iter(query.iter().map(|own| match &own.token {
            Token::Word(word) => word.value.to_lowercase(),
            other => other.to_string(),
        }));
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        let (mut reads_all, mut starred) = (false, PlHashSet::new());
        for end in 1..=texts.len() {
            match texts[..end] {
                [.., "exists", "(", "select", "*"] => {}
                [.., table, ".", "*"] => _ = starred.insert(table.to_owned()),
                [.., "select" | "distinct" | ",", "*"] | [.., "columns", "("] => reads_all = true,
                _ => {}
            }
        }
        Self {
            room,
            words: (!reads_all).then(|| texts.into_iter().map(str::to_owned).collect()),
            starred,
            of_joins: Cell::new(0),
            peak: RefCell::default(),
        }
    }

    pub fn is_exceeded(&self) -> bool {
        (self.peak.borrow().as_ref()).is_some_and(|peak| peak.bytes > self.room)
    }

    fn is_read(&self, column: &Attribute) -> bool {
        let name = column.name.to_lowercase();
        let table = column.table.as_ref().map(|table| table.to_lowercase());
        column.hidden
            || table.is_some_and(|table| self.starred.contains(&table))
            || (self.words.as_ref()).is_none_or(|words| words.contains(&name))
    }

    /// Returns the rows that `holder` keeps.
    fn add(&self, rows: &Relation, holder: Holder) -> Result<u64> {
        let all = rows.attributes.iter();
        let (mut columns, name): (PlIndexSet<&str>, _) = match holder {
            Holder::Join => {
                let read = all.filter(|own| self.is_read(own));
                (read.map(|own| own.id.as_str()).collect(), "a join")
            }
            Holder::Grouping(keys, _) => (
                keys.iter().map(|key| key.id.as_str()).collect(),
                "a grouping",
            ),
            Holder::Sort(name) | Holder::Whole(name) => {
                (all.map(|own| own.id.as_str()).collect(), name)
            }
        };
        if let Holder::Grouping(_, aggregates) = holder {
            columns.extend(aggregates.iter().flat_map(columns_in));
        }
        let columns = Vec::from_iter(columns.into_iter().map(frame::named));
        if columns.is_empty() {
            return Ok(1);
        }
        let sample = frame::collect(rows.plan.clone().select(columns).limit(SAMPLE_ROWS))?;
        let count = match sample.height() as u64 {
            all if all < u64::from(SAMPLE_ROWS) => all,
            _ => frame::count(rows.plan.clone())?,
        };
        let held = match holder {
            Holder::Grouping(keys, aggregates) if !aggregates.iter().any(needs_all_rows) => {
                let counted = aggregates.iter().flatten().flat_map(distinctly_counted);
                let by = keys.iter().map(|key| key.id.as_str()).chain(counted);
                let by = Vec::from_iter(PlIndexSet::from_iter(by).into_iter().map(frame::named));
                (count as f64 * share_kept(rows.plan.clone(), by)?) as u64
            }
            _ => count,
        };
        // These have each row as it came, and again in what they build from it.
        let copies = 1 + u64::from(matches!(holder, Holder::Join | Holder::Sort(_)));
        let bytes = held * (copies * row_bytes(&sample) + OVERHEAD);
        self.note(
            bytes,
            format!("the {} of {name}", words::counted(held, "row")),
        )?;
        if let Holder::Join = holder {
            self.of_joins.update(|others| others + bytes);
        }
        Ok(held)
    }

    /// An error if `bytes` do not fit.
    fn note(&self, bytes: u64, what: String) -> Result<()> {
        let (bytes, advice) = (bytes + self.of_joins.get(), ADVICE);
        let mut peak = self.peak.borrow_mut();
        if peak.as_ref().is_none_or(|peak| peak.bytes < bytes) {
            *peak = Some(Need {
                bytes,
                what,
                advice,
            });
        }
        match bytes > self.room {
            true => Err(Error::failed("the query does not fit in memory")),
            false => Ok(()),
        }
    }
}

impl Planner<'_> {
    /// Where the query is being measured, counts `rows` as held, and stops if they do not fit.
    pub fn hold(&self, rows: &mut Relation, holder: Holder) -> Result<()> {
        if let Some(footprint) = self.footprint.filter(|_| !rows.rows.are_few) {
            // Measuring a later clause would run this one.
            rows.rows.are_few = footprint.add(rows, holder)? <= FEW_ROWS;
        }
        Ok(())
    }

    /// Where the query is being measured, the rows of an inner join's side that Polars lets into the
    /// join, given the `conditions` that follow.
    pub fn narrowed<'c>(
        &self,
        mut side: Relation,
        conditions: impl IntoIterator<Item = &'c Node>,
    ) -> Relation {
        if self.footprint.is_some() {
            let parts = conditions.into_iter().cloned().flat_map(conjuncts);
            let parts = self.resolved_in(&side, parts).into_iter();
            let parts = parts.filter_map(|part| self.condition(&part, &side).ok());
            let safe = Vec::from_iter(parts.filter(|part| !can_fail(part)));
            side.plan = keep_where(side.plan.clone(), &safe, &side);
        }
        side
    }

    /// The same as [`Self::hold`], for `what` is already held.
    pub fn hold_bytes(&self, bytes: u64, what: &str) -> Result<()> {
        (self.footprint).map_or(Ok(()), |footprint| footprint.note(bytes, what.into()))
    }
}

/// Whether Polars works an aggregate out from a group's rows together, and not as they come.
fn needs_all_rows(aggregate: &Expr) -> bool {
    let is_aggregate = |node: &Expr| matches!(node, Expr::Agg(_));
    aggregate.into_iter().any(|node| match node {
        Expr::Sort { .. }
        | Expr::SortBy { .. }
        | Expr::Agg(AggExpr::Implode { .. })
        | Expr::Function {
            function: FunctionExpr::Unique(_) | FunctionExpr::Quantile { .. },
            ..
        } => true,
        Expr::AnonymousFunction { options, .. } => !options.is_elementwise(),
        Expr::Agg(_) => node.into_iter().skip(1).any(is_aggregate),
        _ => false,
    })
}

/// Polars groups by these too.
fn distinctly_counted(node: &Expr) -> Vec<&str> {
    match node {
        Expr::Agg(AggExpr::NUnique(values)) => columns_in(values).collect(),
        _ => Vec::new(),
    }
}

/// The share of its rows that a grouping by `keys` keeps. Rows with one key that
/// come close together are kept as one.
fn share_kept(rows: LazyFrame, keys: Vec<Expr>) -> Result<f64> {
    if keys.is_empty() {
        return Ok(0.0);
    }
    let keys = frame::collect(rows.select(keys).limit(SAMPLE_KEYS))?;
    let distinct = |rows: DataFrame| frame::count(rows.lazy().unique(None, Default::default()));
    let mut kept = distinct(keys.clone())?;
    if kept > HOT_GROUPS as u64 {
        let starts = (0..keys.height()).step_by(HOT_GROUPS);
        kept = (starts.map(|start| distinct(keys.slice(start as i64, HOT_GROUPS))))
            .sum::<Result<_>>()?;
    }
    Ok(kept as f64 / keys.height().max(1) as f64)
}

fn row_bytes(rows: &DataFrame) -> u64 {
    // Polars' estimate has the bytes of texts, but not their views.
    let views = rows.columns().iter().filter(|own| own.dtype().is_string());
    (rows.estimated_size() / rows.height().max(1) + 16 * views.count()) as u64
}
