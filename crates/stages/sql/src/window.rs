//! Window functions, computed row by row over sorted partitions.

use std::ops::Range;

use marketkit_core::codes::inverse;
use marketkit_core::lineage::{ColumnLineage, Subject};
use marketkit_core::order::{self, ordinals};
use marketkit_core::prelude::*;
use sqlparser::ast::{
    self, BinaryOperator, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use crate::aggregates::{is_aggregate, is_count};
use crate::arithmetic;
use crate::call::Call;
use crate::footprint::Holder;
use crate::names::{reference, rewrite};
use crate::planner::Planner;
use crate::query::whole_number;
use crate::refuse::{none_of, shown, unsupported, wrong_arguments};
use crate::relation::{Attribute, Relation, SortKey};
use crate::types::{Type, Typed, unify_pair};
use crate::window_frames::{Bound, CountedRows, Layout, columns_in, fold_frames, reduce_frames};

pub(crate) const WINDOW_FUNCTIONS: &[&str] = &[
    "cume_dist",
    "dense_rank",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
];

/// What a window function computes for each row.
enum Computation {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(usize),
    /// The value this many rows on, else the default.
    Shift {
        value: Attribute,
        default: Attribute,
        by: isize,
        ignores_nulls: bool,
    },
    /// The value at this index of the frame, or its last.
    Pick {
        value: Attribute,
        index: Option<usize>,
        ignores_nulls: bool,
    },
    Count(Attribute),
    Sum(Attribute),
    Average(Attribute),
    Extreme {
        value: Attribute,
        highest: bool,
    },
    /// Any aggregate over the rows of the frame, and whether it gives 0 for none.
    Reduce(Expr, bool),
}

pub(crate) fn is_window(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Function(function) if function.over.is_some())
}

impl Planner<'_> {
    /// Computes each window function in `outputs` as a column, and rewrites them to read it.
    pub fn windows(&self, mut rows: Relation, outputs: Vec<&mut ast::Expr>) -> Result<Relation> {
        let mut known: Vec<(ast::Expr, Attribute)> = Vec::new();
        for output in outputs {
            rewrite(output, |expr| {
                let ast::Expr::Function(
                    function @ ast::Function {
                        over: Some(WindowType::WindowSpec(spec)),
                        ..
                    },
                ) = &*expr
                else {
                    return Ok(false);
                };
                let attribute = match known.iter().find(|(known, _)| known == expr) {
                    Some((_, attribute)) => attribute.clone(),
                    None => self.window(&Call::new(function)?, spec, &mut rows)?,
                };
                known.push((std::mem::replace(expr, reference(&attribute)), attribute));
                Ok(true)
            })?;
        }
        Ok(rows)
    }

    fn window(&self, call: &Call, spec: &WindowSpec, rows: &mut Relation) -> Result<Attribute> {
        let mut work = rows.clone();
        let mut key = |expr: &ast::Expr| {
            let (value, lineage) = self.traced(expr, &work)?;
            Ok::<_, Error>(work.compute_traced("key", value, lineage))
        };
        let partition: Vec<SortKey> = spec
            .partition_by
            .iter()
            .map(|expr| Ok(SortKey::ascending(&key(expr)?)))
            .collect::<Result<_>>()?;
        let order: Vec<SortKey> = spec
            .order_by
            .iter()
            .map(|by| Ok(SortKey::new(key(&by.expr)?, &by.options)))
            .collect::<Result<_>>()?;
        let (start, end) = self.bounds(spec, &order, &mut work)?;
        let (computation, ty) = self.computation(call, &mut work)?;

        let counts_rows = spec
            .window_frame
            .as_ref()
            .is_some_and(|frame| frame.units == WindowFrameUnits::Rows);
        let ties_matter = counts_rows
            || ty == Type::Float
            || matches!(
                computation,
                Computation::RowNumber
                    | Computation::Ntile(_)
                    | Computation::Shift { .. }
                    | Computation::Pick { .. }
                    | Computation::Reduce(..)
            );
        let ties = match ties_matter {
            true => work.tie_breakers(&[&partition[..], &order].concat()),
            false => Vec::new(),
        };
        self.hold(&mut work, Holder::Whole("a window function"))?;
        let mut all = frame::collect(work.plan)?;
        let (layout, places) = Layout::new(&all, [&partition, &order, &ties])?;
        let restoring = IdxCa::from_vec("".into(), inverse(&places));
        // Only the columns that the function reads are put in order, and only its result back.
        let mut read = PlIndexSet::from_iter(match &computation {
            Computation::Reduce(value, _) => Vec::from_iter(columns_in(value)),
            _ => Vec::new(),
        });
        let added = &work.attributes[rows.attributes.len() + partition.len() + order.len()..];
        read.extend(added.iter().map(|own| own.id.as_str()));
        let sorted = order::take(all.select(read)?, places)?;
        let values = compute(&computation, &sorted, &layout, || {
            layout.frames(&sorted, &start, &end)
        })?;

        // The value may be another row's, and so another person's.
        let picked = self.trace_call(
            call,
            ty,
            rows,
            partition.iter().map(|key| &key.attribute),
            || self.notes.party(call, spec),
        );
        let lineage = ColumnLineage {
            subject: Subject::Never,
            ..picked
        };
        rows.rows.mix(
            partition.iter().map(|key| &key.attribute),
            "each window must PARTITION BY that column",
        );
        let read = (call.arguments.first().filter(|_| ty == Type::Float))
            .and_then(|own| self.scalar(own, rows).ok());
        let result = Attribute {
            hidden: true,
            lineage,
            ..Attribute::computed(&call.name, ty, read.as_ref().map(|read| &read.expr))
        };
        let values = values.strict_cast(&ty.data_type(self.timezone))?;
        all.with_column((values.take(&restoring)?).with_name(result.id.as_str().into()))?;
        let restored = Relation {
            plan: all.lazy(),
            attributes: Vec::new(),
            rows: rows.rows.clone(),
        };
        *rows = restored.keep([&rows.attributes[..], std::slice::from_ref(&result)].concat());
        Ok(result)
    }

    fn computation(&self, call: &Call, work: &mut Relation) -> Result<(Computation, Type)> {
        let name = call.name.as_str();
        let is_plain = !call.distinct && call.order.is_empty();
        none_of([(
            "DISTINCT, FILTER or ORDER BY in this function",
            WINDOW_FUNCTIONS.contains(&name) && (!is_plain || call.filter.is_some()),
        )])?;
        let count = |expr: &ast::Expr, least: usize| {
            let error = || {
                Error::usage(format!("`{name}` cannot take {}", shown(expr)))
                    .fix(format!("give a whole number, {least} or more"))
            };
            whole_number(expr)
                .filter(|count| (least..=u32::MAX as usize).contains(count))
                .ok_or_else(error)
        };
        let mut pick = |value: &ast::Expr, index: Option<usize>| {
            let value = self
                .scalar(value, work)
                .map(|value| work.compute("value", value))?;
            Ok::<_, Error>((
                Computation::Pick {
                    value: value.clone(),
                    index,
                    ignores_nulls: call.ignores_nulls,
                },
                value.ty,
            ))
        };
        Ok(match (name, call.arguments.as_slice()) {
            ("row_number", []) => (Computation::RowNumber, Type::Integer),
            ("rank", []) => (Computation::Rank, Type::Integer),
            ("dense_rank", []) => (Computation::DenseRank, Type::Integer),
            ("percent_rank", []) => (Computation::PercentRank, Type::Float),
            ("cume_dist", []) => (Computation::CumeDist, Type::Float),
            ("ntile", [tiles]) => (Computation::Ntile(count(tiles, 1)?), Type::Integer),
            ("first_value" | "first", [value]) if is_plain && call.filter.is_none() => {
                pick(value, Some(0))?
            }
            ("last_value" | "last", [value]) if is_plain && call.filter.is_none() => {
                pick(value, None)?
            }
            ("nth_value", [value, number]) => pick(value, Some(count(number, 1)? - 1))?,
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let by = rest.first().map_or(Ok(1), |rows| count(rows, 0))? as isize;
                let default = rest
                    .get(1)
                    .map_or(Ok(Typed::null()), |default| self.scalar(default, work))?;
                let (value, default, ty) =
                    unify_pair(self.scalar(value, work)?, default, self.timezone)?;
                let [value, default] =
                    [value, default].map(|expr| work.compute("value", Typed::new(expr, ty)));
                (
                    Computation::Shift {
                        value,
                        default,
                        by: if name == "lag" { -by } else { by },
                        ignores_nulls: call.ignores_nulls,
                    },
                    ty,
                )
            }
            ("count", [] | [_]) if is_plain => {
                let counted = self.operands(call, work)?.columns.pop();
                let counted = counted.unwrap_or_else(|| work.compute("operand", Typed::integer(1)));
                (Computation::Count(counted), Type::Integer)
            }
            ("sum" | "avg", [_]) if is_plain => {
                let operands = self.operands(call, work)?;
                let ty = operands.number_type()?;
                let value = operands.plain()?.cast(ty.data_type(self.timezone));
                let value = work.compute("operand", Typed::new(value, ty));
                match (name, ty) {
                    ("sum", _) => (Computation::Sum(value), ty),
                    (_, Type::Interval(_)) => (Computation::Average(value), ty),
                    _ => (Computation::Average(value), Type::Float),
                }
            }
            ("min" | "max", [_]) if is_plain => {
                let operands = self.operands(call, work)?;
                let value = operands.plain().map(|_| operands.columns[0].clone())?;
                (
                    Computation::Extreme {
                        value: value.clone(),
                        highest: name == "max",
                    },
                    value.ty,
                )
            }
            _ if is_aggregate(name) => {
                work.rows.is_ordered = true;
                let value = self.reduce(call, work)?;
                (Computation::Reduce(value.expr, is_count(name)), value.ty)
            }
            _ if WINDOW_FUNCTIONS.contains(&name) => return Err(wrong_arguments(name)),
            _ => {
                return Err(Error::usage(format!("`{name}` is not a window function"))
                    .fix("put OVER after an aggregate inside it"));
            }
        })
    }

    /// Without a frame, a window runs from its first row to the last row that ties with the current
    /// one.
    fn bounds(
        &self,
        spec: &WindowSpec,
        order: &[SortKey],
        work: &mut Relation,
    ) -> Result<(Bound, Bound)> {
        let Some(frame) = &spec.window_frame else {
            return Ok((Bound::Edge, Bound::Peers));
        };
        let end = frame
            .end_bound
            .as_ref()
            .unwrap_or(&WindowFrameBound::CurrentRow);
        if frame.start_bound == WindowFrameBound::Following(None)
            || *end == WindowFrameBound::Preceding(None)
        {
            return Err(Error::usage("the window's frame ends before it starts")
                .fix("put PRECEDING before FOLLOWING"));
        }
        let mut bound = |bound: &WindowFrameBound| {
            let (offset, forward) = match (bound, frame.units) {
                (_, WindowFrameUnits::Groups) => return Err(unsupported("a GROUPS frame")),
                (WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None), _) => {
                    return Ok(Bound::Edge);
                }
                (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => {
                    return Ok(Bound::Rows(0));
                }
                (WindowFrameBound::CurrentRow, WindowFrameUnits::Range) => return Ok(Bound::Peers),
                (WindowFrameBound::Preceding(Some(offset)), _) => (offset, false),
                (WindowFrameBound::Following(Some(offset)), _) => (offset, true),
            };
            match (frame.units, whole_number(offset), order) {
                (WindowFrameUnits::Rows, Some(rows), _) => {
                    Ok(Bound::Rows(rows.min(u32::MAX as usize) as isize * if forward { 1 } else { -1 }))
                }
                (WindowFrameUnits::Range, _, [key]) => self.value_bound(key, offset, forward, work),
                _ => Err(unsupported("this frame")
                    .fix("ROWS takes a whole number; RANGE with an offset takes exactly one ORDER BY key")),
            }
        };
        Ok((bound(&frame.start_bound)?, bound(end)?))
    }

    /// The bound of `RANGE … offset PRECEDING` or `FOLLOWING`: the key, moved by the offset.
    fn value_bound(
        &self,
        key: &SortKey,
        offset: &ast::Expr,
        forward: bool,
        work: &mut Relation,
    ) -> Result<Bound> {
        let op = if forward == key.descending {
            BinaryOperator::Minus
        } else {
            BinaryOperator::Plus
        };
        let moved = match offset {
            ast::Expr::Value(_) if key.attribute.ty.is_number() => arithmetic::binary(
                key.attribute.typed(),
                &op,
                self.scalar(offset, work)?,
                self.timezone,
            )?,
            ast::Expr::Value(_) | ast::Expr::Interval(_) => self.scalar(
                &ast::Expr::BinaryOp {
                    left: reference(&key.attribute).into(),
                    op,
                    right: offset.clone().into(),
                },
                work,
            )?,
            other => return Err(unsupported(format!("the offset {}", shown(other)))),
        };
        let (own, limit, ty) = unify_pair(key.attribute.typed(), moved, self.timezone)?;
        let [own, limit] = [own, limit].map(|expr| work.compute("value", Typed::new(expr, ty)));
        Ok(Bound::Value {
            key: SortKey {
                attribute: own,
                ..key.clone()
            }
            .into(),
            limit,
        })
    }
}

fn compute(
    computation: &Computation,
    sorted: &DataFrame,
    layout: &Layout,
    frames: impl Fn() -> Result<Vec<Range<usize>>>,
) -> Result<Column> {
    let column = |attribute: &Attribute| sorted.column(&attribute.id);
    type Rows = Range<usize>;
    let integers = |value: &dyn Fn(usize, &Rows, &Rows) -> usize| {
        Int64Chunked::from_iter_values(
            "".into(),
            layout
                .rows()
                .map(|(row, partition, peers)| value(row, partition, peers) as i64),
        )
        .into_column()
    };
    let floats = |value: &dyn Fn(&Range<usize>, &Range<usize>) -> f64| {
        Float64Chunked::from_iter_values(
            "".into(),
            layout
                .rows()
                .map(|(_, partition, peers)| value(partition, peers)),
        )
        .into_column()
    };
    let take = |values: &Column, rows: Vec<Option<usize>>| {
        Ok::<_, Error>(
            values.take(
                &rows
                    .into_iter()
                    .map(|row| row.map(|row| row as IdxSize))
                    .collect(),
            )?,
        )
    };
    let counts = |value: &Attribute| {
        let present = column(value)?
            .is_not_null()
            .iter()
            .map(|present| present.map(i64::from))
            .collect();
        let counts: Vec<i64> = fold_frames(present, &frames()?, |a, b| a + b)
            .into_iter()
            .map(Option::unwrap_or_default)
            .collect();
        Ok::<_, Error>(Column::new("".into(), counts))
    };
    Ok(match computation {
        Computation::RowNumber => integers(&|row, partition, _| row - partition.start + 1),
        Computation::Rank => integers(&|_, partition, peers| peers.start - partition.start + 1),
        Computation::DenseRank => integers(&|row, partition, _| {
            layout.peer_group(row) - layout.peer_group(partition.start) + 1
        }),
        Computation::PercentRank => floats(&|partition, peers| {
            (peers.start - partition.start) as f64 / (partition.len() - 1).max(1) as f64
        }),
        Computation::CumeDist => floats(&|partition, peers| {
            (peers.end - partition.start) as f64 / partition.len() as f64
        }),
        Computation::Ntile(tiles) => integers(&|row, partition, _| {
            // The first `larger` tiles hold one row more than the others.
            let (index, size, larger) = (
                row - partition.start,
                partition.len() / tiles,
                partition.len() % tiles,
            );
            1 + if index < larger * (size + 1) {
                index / (size + 1)
            } else {
                (index - larger) / size
            }
        }),
        Computation::Shift {
            value,
            default,
            by,
            ignores_nulls,
        } => {
            let mut values = column(value)?.clone();
            let counted = CountedRows::new(&values, *ignores_nulls);
            values.append(column(default)?)?;
            let source = |(row, partition, _): (usize, &Range<usize>, _)| {
                let found = match by.signum() {
                    0 => Some(row),
                    1 => counted.nth(row + 1..partition.end, by.unsigned_abs() - 1),
                    _ => counted.nth_back(partition.start..row, by.unsigned_abs() - 1),
                };
                found.or(Some(sorted.height() + row))
            };
            take(&values, layout.rows().map(source).collect())?
        }
        Computation::Pick {
            value,
            index,
            ignores_nulls,
        } => {
            let counted = CountedRows::new(column(value)?, *ignores_nulls);
            let source = |frame| match index {
                Some(index) => counted.nth(frame, *index),
                None => counted.nth_back(frame, 0),
            };
            take(column(value)?, frames()?.into_iter().map(source).collect())?
        }
        Computation::Reduce(value, is_count) => {
            let results = reduce_frames(sorted, value, &frames()?)?;
            if *is_count {
                results.fill_null(FillNullStrategy::Zero)?
            } else {
                results
            }
        }
        Computation::Count(value) => counts(value)?,
        Computation::Sum(value) => sums(column(value)?, &frames()?)?,
        Computation::Average(value) => {
            (sums(column(value)?, &frames()?)?.cast(&DataType::Float64)?
                / counts(value)?.cast(&DataType::Float64)?)?
        }
        Computation::Extreme { value, highest } => {
            let candidates = ordinals(column(value)?)?
                .into_iter()
                .zip(0..)
                .map(|(ordinal, row)| Some((ordinal?, row)))
                .collect();
            let best = fold_frames(candidates, &frames()?, |a: (u64, usize), b| {
                if *highest { a.max(b) } else { a.min(b) }
            });
            take(
                column(value)?,
                best.into_iter().map(|best| Some(best?.1)).collect(),
            )?
        }
    })
}

fn sums(values: &Column, frames: &[Range<usize>]) -> Result<Column> {
    if let Ok(floats) = values.f64() {
        return Ok(Column::new(
            "".into(),
            fold_frames(floats.to_vec(), frames, |a, b| a + b),
        ));
    }
    let scale = if let DataType::Decimal(_, scale) = values.dtype() {
        *scale
    } else {
        0
    };
    let exact = values
        .cast(&DataType::Decimal(38, scale))?
        .decimal()?
        .physical()
        .to_vec();
    let sums: Int128Chunked = fold_frames(exact, frames, i128::saturating_add)
        .into_iter()
        .collect();
    Ok(sums.into_decimal(38, scale)?.into_column())
}
