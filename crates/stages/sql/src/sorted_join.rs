//! As-of and range joins, which find their pairs by sorting and not by trying them all.
//!
//! Both only narrow the pairs down. The join's own conditions still decide.

use marketkit_core::prelude::*;
use sqlparser::ast::{BinaryOperator as Op, Expr as Node};

use crate::correlated::by_keys;
use crate::filter::equal;
use crate::names::{has, reference};
use crate::planner::Planner;
use crate::relation::{Attribute, Relation, SortKey};
use crate::types::{Type, Typed, unify};
use crate::unnest::exploded;

/// With no more rows than this on one side, trying every pair is as quick.
const FEW_ROWS: IdxSize = 200;
/// About how many pairs are made at once.
const BATCH_PAIRS: i64 = 1_000_000;

/// A comparison of which each half reads columns of just one side of a join.
pub(crate) struct Comparison<'a> {
    pub left: &'a Node,
    pub op: Op,
    pub right: &'a Node,
}

pub(crate) fn comparison_across<'a>(
    condition: &'a Node,
    left: &Relation,
    right: &Relation,
) -> Option<Comparison<'a>> {
    let Node::BinaryOp {
        left: a,
        op,
        right: b,
    } = condition
    else {
        return None;
    };
    let mirrored = match op {
        Op::Eq => Op::Eq,
        Op::Lt => Op::Gt,
        Op::LtEq => Op::GtEq,
        Op::Gt => Op::Lt,
        Op::GtEq => Op::LtEq,
        _ => return None,
    };
    let reads_only = |half: &Node, side: &Relation| {
        let reads = |is_there: bool| {
            has(
                half,
                |node| matches!(node, Node::Identifier(id) if side.by_id(&id.value).is_some() == is_there),
            )
        };
        reads(true) && !reads(false)
    };
    [(a, op.clone(), b), (b, mirrored, a)]
        .into_iter()
        .find(|(a, _, b)| reads_only(a, left) && reads_only(b, right))
        .map(|(left, op, right)| Comparison { left, op, right })
}

/// A value of one side that must lie between bounds from the other.
pub(crate) struct Band {
    is_point_left: bool,
    point: Attribute,
    low: Option<Attribute>,
    high: Option<Attribute>,
}

impl Planner<'_> {
    /// The condition that holds for each left row and the nearest right row that meets
    /// `conditions`. Both sides get a column for it.
    pub fn nearest(
        &self,
        left: &mut Relation,
        right: &mut Relation,
        conditions: &[Node],
    ) -> Result<Node> {
        let all: Option<Vec<_>> = conditions
            .iter()
            .map(|own| comparison_across(own, left, right))
            .collect();
        let (mut keys, unequal): (Vec<_>, Vec<_>) =
            all.into_iter().flatten().partition(|own| own.op == Op::Eq);
        let [Comparison { op, .. }] = &unequal[..] else {
            return Err(Error::usage(
                "an ASOF join needs one inequality between its sides, and otherwise equalities",
            )
            .fix("write it as in ON o.currency = r.currency AND o.ordered_at >= r.valid_from"));
        };
        let (looks_back, has_equal) = (
            matches!(op, Op::Gt | Op::GtEq),
            matches!(op, Op::GtEq | Op::LtEq),
        );
        keys.extend(unequal);
        let (mut probes, mut points) = (Vec::new(), Vec::new());
        for (place, key) in keys.iter().enumerate() {
            let (mut both, ty) = unify(
                vec![self.scalar(key.left, left)?, self.scalar(key.right, right)?],
                self.timezone,
            )?;
            probes.push(left.compute("key", Typed::new(both.remove(0), ty)));
            let point = right.compute("key", Typed::new(both.remove(0), ty));
            let descending = place + 1 == keys.len() && !looks_back;
            points.push(SortKey {
                descending,
                ..SortKey::ascending(&point)
            });
        }
        let (sorted, number) = numbered_in_order(right.clone().sorted(&points, true).plan)?;
        let mut rows = frame::collect(left.plan.clone())?;
        let before = points_before(&sorted, &points, &rows, &probes, has_equal)?;
        let nearest = Attribute {
            hidden: true,
            ..Attribute::new("nearest", Type::Integer)
        };
        rows.with_column(
            (before - 1)
                .into_column()
                .with_name(nearest.id.as_str().into()),
        )?;
        (left.plan, right.plan) = (rows.lazy(), sorted.lazy());
        let condition = equal(reference(&nearest), reference(&number));
        left.attributes.push(nearest);
        right.attributes.push(number);
        Ok(condition)
    }

    /// The value that `conditions` bound from both sides, or else from one.
    pub fn band(
        &self,
        left: &mut Relation,
        right: &mut Relation,
        conditions: &[Node],
    ) -> Result<Option<Band>> {
        // Each inequality from both sides: whose the point is, the point, its bound, and whether that is below it.
        let mut bounds = Vec::new();
        for own in conditions
            .iter()
            .filter_map(|own| comparison_across(own, left, right))
        {
            let is_above = matches!(own.op, Op::Gt | Op::GtEq);
            bounds.extend([
                (true, own.left, own.right, is_above),
                (false, own.right, own.left, !is_above),
            ]);
        }
        let ends = |point: &Node| {
            [true, false].map(|is_low| {
                bounds
                    .iter()
                    .find(|own| own.1 == point && own.3 == is_low)
                    .map(|own| own.2)
            })
        };
        let Some(&(is_point_left, point, ..)) = bounds
            .iter()
            .max_by_key(|own| ends(own.1).iter().flatten().count())
        else {
            return Ok(None);
        };
        let (points, others) = if is_point_left {
            (left, right)
        } else {
            (right, left)
        };
        let values = ends(point)
            .into_iter()
            .flatten()
            .map(|end| self.scalar(end, others));
        let (mut values, ty) = match unify(
            values
                .chain([self.scalar(point, points)])
                .collect::<Result<_>>()?,
            self.timezone,
        ) {
            Ok(unified) => unified,
            // The conditions themselves say what is wrong, or compare in a way of their own.
            Err(_) => return Ok(None),
        };
        let [low, high] = ends(point)
            .map(|end| end.map(|_| others.compute("key", Typed::new(values.remove(0), ty))));
        let point = points.compute("key", Typed::new(values.remove(0), ty));
        Ok(Some(Band {
            is_point_left,
            point,
            low,
            high,
        }))
    }
}

impl Band {
    /// The pairs within the band, unless trying every pair is as quick.
    pub fn pairs(&self, left: &LazyFrame, right: &LazyFrame) -> Result<Option<LazyFrame>> {
        for side in [left, right] {
            if frame::count(side.clone().limit(FEW_ROWS + 1))? <= FEW_ROWS.into() {
                return Ok(None);
            }
        }
        let (points, others) = if self.is_point_left {
            (left, right)
        } else {
            (right, left)
        };
        let with_value =
            |rows: LazyFrame, column: &Attribute| rows.filter(column.expr().is_not_null());
        let in_order = SortMultipleOptions::default().with_maintain_order(true);
        let (points, number) = numbered_in_order(
            with_value(points.clone(), &self.point).sort_by_exprs([self.point.expr()], in_order),
        )?;
        let mut others = frame::collect(
            self.low
                .iter()
                .chain(&self.high)
                .fold(others.clone(), with_value),
        )?;
        let edge = |bound: &Option<Attribute>, is_high: bool, name: &str| {
            let edges = match bound {
                Some(bound) => points_before(
                    &points,
                    &[SortKey::ascending(&self.point)],
                    &others,
                    std::slice::from_ref(bound),
                    is_high,
                )?,
                None => Int64Chunked::full(
                    "".into(),
                    if is_high { points.height() as i64 } else { 0 },
                    others.height(),
                ),
            };
            Ok::<_, Error>(edges.with_name(Attribute::new(name, Type::Integer).id.into()))
        };
        let (starts, ends) = (
            edge(&self.low, false, "start")?,
            edge(&self.high, true, "end")?,
        );

        let (mut cuts, mut pairs) = (vec![0], 0);
        for (row, size) in (&ends - &starts).into_no_null_iter().enumerate() {
            cuts.extend(
                (pairs / BATCH_PAIRS < (pairs + size.max(0)) / BATCH_PAIRS).then_some(row + 1),
            );
            pairs += size.max(0);
        }
        if pairs > (points.height() * others.height() / 4) as i64 {
            return Ok(None);
        }
        cuts.push(others.height());
        let wanted = Attribute::new("number", Type::Integer);
        let range = int_ranges(
            frame::named(starts.name()),
            frame::named(ends.name()),
            lit(1),
            DataType::Int64,
        );
        others.hstack_mut(&[starts.into_column(), ends.into_column()])?;
        let batch = |cut: &[usize]| {
            let rows = others.slice(cut[0] as i64, cut[1] - cut[0]).lazy();
            exploded(
                rows.with_column(range.clone().alias(&wanted.id)),
                &wanted.id,
                false,
            )
        };
        let all = concat(
            cuts.windows(2).map(batch).collect::<Vec<_>>(),
            UnionArgs::default(),
        )?;
        Ok(Some(all.join(
            points.lazy(),
            [wanted.expr()],
            [number.expr()],
            by_keys(JoinType::Inner),
        )))
    }
}

fn numbered_in_order(rows: LazyFrame) -> Result<(DataFrame, Attribute)> {
    let number = Attribute {
        hidden: true,
        ..Attribute::new("number", Type::Integer)
    };
    let rows = rows
        .with_row_index(&number.id, None)
        .with_column(number.expr().cast(DataType::Int64));
    Ok((frame::collect(rows)?, number))
}

/// For each of the `probes`, how many of the `points` sort before it, or also tie with it.
fn points_before(
    points: &DataFrame,
    order: &[SortKey],
    probes: &DataFrame,
    probed: &[Attribute],
    with_ties: bool,
) -> Result<Int64Chunked> {
    let keys: Vec<Expr> = order.iter().map(|key| key.attribute.expr()).collect();
    let renamed = probed
        .iter()
        .zip(order)
        .map(|(own, key)| own.expr().alias(&key.attribute.id));
    let mut parts = [
        points.clone().lazy().select(&keys),
        probes
            .clone()
            .lazy()
            .select(renamed.collect::<Vec<_>>())
            .with_row_index("probe", None),
    ];
    parts.rotate_left(usize::from(!with_ties));
    let is_point = col("probe").is_null();
    let counted = concat_lf_diagonal(parts, UnionArgs::default())?
        .sort_by_exprs(keys, SortKey::options(order).with_maintain_order(true))
        .with_column(
            is_point
                .clone()
                .cast(DataType::Int64)
                .cum_sum(false)
                .alias("before"),
        )
        .filter(is_point.not())
        .sort(["probe"], Default::default());
    Ok(counted.select([col("before")]).collect()?.columns()[0]
        .i64()?
        .rechunk()
        .into_owned())
}
