//! GROUP BY, with ROLLUP, CUBE and GROUPING SETS.

use marketkit_core::lineage::{Party, Subject};
use marketkit_core::prelude::*;
use sqlparser::ast::{Expr as Node, GroupByExpr, GroupByWithModifier};

use crate::aggregates::{as_aggregate, counts_distinct, has_aggregate, is_count};
use crate::call::{Call, call_to};
use crate::correlated::by_keys;
use crate::distinct_counts::Counted;
use crate::footprint::Holder;
use crate::kept_sums::{Addends, refusal};
use crate::names::{has, reference, rewrite};
use crate::planner::Planner;
use crate::refuse::{shown, unsupported};
use crate::relation::{Attribute, Relation, SortKey, without_ids};
use crate::types::{Type, Typed};
use crate::window::is_window;

const MAX_SETS: usize = 256;

/// What rows are grouped by.
pub(crate) struct Grouping {
    pub keys: Vec<Node>,
    /// For each grouping, the places of its keys.
    sets: Vec<Vec<usize>>,
}

impl Grouping {
    pub fn by(keys: Vec<Node>) -> Self {
        Self {
            sets: vec![(0..keys.len()).collect()],
            keys,
        }
    }

    /// `resolve` gives the key that a name, number or expression stands for.
    pub fn new(
        clause: &GroupByExpr,
        items: &[(String, Node)],
        resolve: impl Fn(&Node) -> Result<Node>,
    ) -> Result<Self> {
        let parts = match clause {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let is_key = |item: &&Node| {
                    let is_column = |node: &Node| matches!(node, Node::Identifier(_));
                    has(item, is_column) && !has_aggregate(item) && !has(item, is_window)
                };
                return Ok(Self::by(
                    items
                        .iter()
                        .map(|(_, item)| item)
                        .filter(is_key)
                        .cloned()
                        .collect(),
                ));
            }
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys.clone(),
            GroupByExpr::Expressions(keys, modifiers)
                if let (true, [GroupByWithModifier::GroupingSets(sets)]) =
                    (keys.is_empty(), &modifiers[..]) =>
            {
                vec![sets.clone()]
            }
            other => return Err(unsupported(shown(other))),
        };
        let mut grouping = Self::by(Vec::new());
        for part in &parts {
            let mut own = Vec::new();
            for set in sets_of(part)? {
                let mut place = |key: &Node| {
                    let (key, keys) = (resolve(key)?, &mut grouping.keys);
                    let place = keys
                        .iter()
                        .position(|own| *own == key)
                        .unwrap_or(keys.len());
                    keys.extend((place == keys.len()).then_some(key));
                    Ok(place)
                };
                own.push(set.iter().map(&mut place).collect::<Result<Vec<_>>>()?);
            }
            check_sets(grouping.sets.len() * own.len())?;
            let with_each =
                |set: &Vec<usize>| Vec::from_iter(own.iter().map(|more| [&set[..], more].concat()));
            grouping.sets = grouping.sets.iter().flat_map(with_each).collect();
        }
        Ok(grouping)
    }
}

fn check_sets(sets: usize) -> Result<()> {
    if sets <= MAX_SETS {
        return Ok(());
    }
    Err(
        Error::usage(format!("GROUP BY has more than {MAX_SETS} grouping sets"))
            .fix("put fewer columns in CUBE"),
    )
}

/// The groupings that one part of GROUP BY stands for.
fn sets_of(part: &Node) -> Result<Vec<Vec<Node>>> {
    Ok(match part {
        Node::GroupingSets(sets) => sets.clone(),
        Node::Rollup(parts) => (0..=parts.len())
            .rev()
            .map(|end| parts[..end].concat())
            .collect(),
        Node::Cube(parts) => {
            check_sets(2_usize.saturating_pow(parts.len() as u32))?;
            let without = |bits: usize| {
                let kept = parts
                    .iter()
                    .rev()
                    .enumerate()
                    .filter(|(place, _)| bits >> place & 1 == 0);
                kept.rev().flat_map(|(_, keys)| keys.clone()).collect()
            };
            (0..1 << parts.len()).map(without).collect()
        }
        Node::Tuple(keys) => vec![keys.clone()],
        key => vec![vec![key.clone()]],
    })
}

impl Planner<'_> {
    /// Groups `rows`, and rewrites `outputs` to read the groups' columns.
    pub fn aggregate(
        &self,
        mut rows: Relation,
        mut grouping: Grouping,
        mut outputs: Vec<&mut Node>,
    ) -> Result<Relation> {
        let mut subqueries = Vec::new();
        for output in &mut outputs {
            rewrite(output, |node| {
                let is_per_row = as_aggregate(node).is_some() || grouping.keys.contains(node);
                if is_per_row {
                    self.correlate(node, &mut rows, &mut subqueries)?;
                }
                Ok(is_per_row)
            })?;
        }
        let own_keys = grouping.keys.len();
        grouping.keys.extend(self.domain_keys());
        let mut known: Vec<(Node, Attribute)> = Vec::new();
        for (place, mut key) in grouping.keys.into_iter().enumerate() {
            self.correlate(&mut key, &mut rows, &mut subqueries)?;
            let (value, mut lineage) = self.traced(&key, &rows)?;
            if place >= own_keys {
                grouping.sets.iter_mut().for_each(|set| set.push(place));
            } else if !grouping.sets.iter().all(|set| set.contains(&place)) {
                (lineage.subject, lineage.copy_of) = (Subject::Never, None);
            }
            known.push((key, rows.compute_traced("key", value, lineage)));
        }
        let keys: Vec<Attribute> = known.iter().map(|(_, key)| key.clone()).collect();

        let (mut aggregates, mut counts, mut markers) = (Vec::new(), Vec::new(), Vec::new());
        // Marking the first rows reads them once more, and depends on what they are grouped by.
        let (can_mark, mut marked) = (rows.only_reads() && grouping.sets.len() == 1, Vec::new());
        let mut addends = self.kept_sums.map(|_| Addends::default());
        if addends.is_some() && grouping.sets.len() > 1 {
            return Err(refusal("it cannot have ROLLUP, CUBE or GROUPING SETS"));
        }
        for output in outputs {
            rewrite(output, |node| {
                let is_known = |(known, _): &&(Node, Attribute)| {
                    known == node && !matches!(node, Node::Value(_))
                };
                let name = || without_ids(&node.to_string());
                let attribute = if let Some((_, attribute)) = known.iter().find(is_known) {
                    attribute.clone()
                } else if let Some(function) = as_aggregate(node) {
                    let call = Call::new(function)?;
                    let value = if can_mark && counts_distinct(&call) {
                        let values = self.operands(&call, &mut rows)?.columns.remove(0);
                        let is_first = Attribute::new("is_first", Type::Boolean);
                        let count = is_first.expr().cast(DataType::Int64).sum();
                        marked.push(Counted { values, is_first });
                        Typed::new(count, Type::Integer)
                    } else {
                        self.reduce(&call, &mut rows)?
                    };
                    let value = match &mut addends {
                        Some(addends) => addends.take(self, &call, value, &mut rows)?,
                        None => value,
                    };
                    let lineage =
                        self.trace_call(&call, value.ty, &rows, keys.iter(), Party::fresh);
                    let attribute = Attribute {
                        lineage,
                        ..Attribute::computed(&name(), value.ty, [&value.expr])
                    };
                    aggregates.push(value.expr.alias(&attribute.id));
                    counts.extend(is_count(&call.name).then(|| attribute.expr().fill_null(0)));
                    attribute
                } else if let Some(call) = call_to(&["grouping", "grouping_id"], node) {
                    let place = |key: &&Node| {
                        known[..own_keys]
                            .iter()
                            .position(|(own, _)| own == *key)
                            .ok_or_else(|| {
                                Error::usage(format!("{} is not in GROUP BY", shown(key)))
                                    .fix("give `grouping` its columns")
                            })
                    };
                    let attribute = Attribute::new(&name(), Type::Integer);
                    markers.push((
                        attribute.id.clone(),
                        call.arguments
                            .iter()
                            .map(place)
                            .collect::<Result<Vec<_>>>()?,
                    ));
                    attribute
                } else if matches!(node, Node::Identifier(_)) {
                    return Err(Error::usage(format!(
                        "{} has many values in a group",
                        shown(node)
                    ))
                    .fix("add it to GROUP BY, or put it inside an aggregate such as max(…)"));
                } else {
                    return Ok(false);
                };
                let own = std::mem::replace(node, reference(&attribute));
                if known.iter().all(|(_, other)| other.id != attribute.id) {
                    known.push((own, attribute));
                }
                Ok(true)
            })?;
        }
        let attributes: Vec<Attribute> =
            known.into_iter().map(|(_, attribute)| attribute).collect();

        self.mark_firsts(&mut rows, &keys, &marked)?;
        if let Some((kept_sums, addends)) = self.kept_sums.zip(addends) {
            rows.plan = kept_sums.in_place_of(rows.plan, &keys, addends)?;
        }
        self.hold(&mut rows, Holder::Grouping(&keys, &aggregates))?;
        let group = |set: &Vec<usize>| {
            let (present, absent): (Vec<_>, Vec<_>) = keys
                .iter()
                .enumerate()
                .partition(|(place, _)| set.contains(place));
            let by: Vec<Expr> = present.iter().map(|(_, key)| key.expr()).collect();
            let mut plan = match by.len() {
                0 => rows
                    .plan
                    .clone()
                    .select([&aggregates[..], &[len()]].concat()),
                _ => rows.plan.clone().group_by(&by).agg(&aggregates),
            };
            // Without keys of its own, a subquery has a row for each of the domain, as `count` shows.
            if let Some(domain) = self
                .domain
                .as_ref()
                .filter(|own| own.attributes.len() == by.len() && !by.is_empty())
            {
                let named = domain
                    .attributes
                    .iter()
                    .zip(&keys[own_keys..])
                    .map(|(own, key)| own.expr().alias(&key.id));
                let arguments = JoinArgs {
                    coalesce: JoinCoalesce::CoalesceColumns,
                    ..by_keys(JoinType::Left)
                };
                plan = (domain.plan.clone().select(named.collect::<Vec<_>>()))
                    .join(plan, &by, &by, arguments)
                    .with_columns(&counts);
            }
            let nulls = absent.iter().map(|(_, key)| {
                lit(NULL)
                    .cast(key.ty.data_type(self.timezone))
                    .alias(&key.id)
            });
            let marks = markers.iter().map(|(id, places)| {
                let bits = places
                    .iter()
                    .fold(0, |bits, place| bits << 1 | i64::from(!set.contains(place)));
                lit(Scalar::from(bits)).alias(id)
            });
            let plan = plan.with_columns(nulls.chain(marks).collect::<Vec<_>>());
            plan.select(attributes.iter().map(Attribute::expr).collect::<Vec<_>>())
        };
        let mut plans: Vec<LazyFrame> = grouping.sets.iter().map(group).collect();
        let plan = if plans.len() == 1 {
            plans.remove(0)
        } else {
            concat(plans, UnionArgs::default())?
        };
        rows.rows.group(&keys, "it must GROUP BY that column");
        let order: Vec<SortKey> = keys
            .iter()
            .map(|key| SortKey {
                nulls_last: grouping.sets.len() > 1,
                ..SortKey::ascending(key)
            })
            .collect();
        Ok(Relation {
            plan,
            attributes,
            rows: rows.rows,
        }
        .sorted(&order, grouping.sets.len() > 1))
    }
}
