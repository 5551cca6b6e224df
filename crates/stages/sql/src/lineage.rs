//! Where an expression's values come from.

use marketkit_core::Result;
use marketkit_core::lineage::{ColumnLineage, Derivation, Party, Subject};
use sqlparser::ast::Expr;

use crate::arguments::is_among;
use crate::call::Call;
use crate::cast::type_called;
use crate::names::rewrite;
use crate::planner::Planner;
use crate::relation::{Attribute, Relation};
use crate::types::{Type, Typed};

/// The aggregates and window functions that give one of their values, and those that give them all.
const PICKING: &str = "min max lag lead first_value last_value nth_value first last arbitrary any_value mode \
                       arg_min argmin min_by arg_max argmax max_by quantile quantile_disc percentile_disc";
const COLLECTING: &str = "list array_agg string_agg listagg group_concat";

impl Planner<'_> {
    /// An expression whose names are resolved against `rows`, with its lineage.
    pub fn traced(&self, node: &Expr, rows: &Relation) -> Result<(Typed, ColumnLineage)> {
        let value = self.scalar(node, rows)?;
        let lineage = self.trace(node, value.ty, rows);
        Ok((value, lineage))
    }

    /// Of an expression of the type `ty`, whose names are resolved against `rows` and which has
    /// been planned.
    fn trace(&self, node: &Expr, ty: Type, rows: &Relation) -> ColumnLineage {
        let lineage = self.trace_value(node, rows);
        // A test of an address, unlike a part of one, tells nobody apart.
        let is_test = ty == Type::Boolean && !matches!(node, Expr::Identifier(_));
        if is_test {
            ColumnLineage::derived(Derivation::Summarised, [&lineage])
        } else {
            lineage
        }
    }

    fn trace_value(&self, node: &Expr, rows: &Relation) -> ColumnLineage {
        let value = |node: &Expr| self.trace_value(node, rows);
        match node {
            Expr::Identifier(id) => rows
                .by_id(&id.value)
                .map(|column| column.lineage.clone())
                .unwrap_or_default(),
            Expr::Subquery(query) => self
                .notes
                .subqueries
                .borrow()
                .get(&query.to_string())
                .cloned()
                .unwrap_or_default(),
            Expr::Cast {
                expr, data_type, ..
            } if matches!(type_called(data_type), Ok(Type::Text | Type::Integer)) => {
                value(expr).reformatted()
            }
            Expr::Trim {
                expr,
                trim_what: None,
                trim_characters: None,
                ..
            } => value(expr).reformatted(),
            Expr::Case {
                operand,
                conditions,
                else_result,
                ..
            } => {
                let tests = conditions
                    .iter()
                    .map(|branch| &branch.condition)
                    .chain(operand.as_deref());
                let results = conditions.iter().map(|branch| value(&branch.result));
                let otherwise = else_result.as_deref().map(value).unwrap_or_default();
                chosen(
                    tests.map(value).collect(),
                    results.chain([otherwise]).collect(),
                )
            }
            Expr::Function(function) if let Ok(call) = Call::new(function) => {
                let arguments: Vec<ColumnLineage> = call
                    .arguments
                    .iter()
                    .map(|argument| value(argument))
                    .collect();
                match (call.name.as_str(), arguments.as_slice()) {
                    ("lower" | "upper" | "trim" | "ltrim" | "rtrim", [only]) => only.reformatted(),
                    ("nullif", [kept, _]) if matches!(call.arguments[1], Expr::Value(_)) => {
                        kept.reformatted()
                    }
                    ("coalesce" | "ifnull" | "nvl", _) => ColumnLineage::first_of(&arguments),
                    ("greatest" | "least", _) => ColumnLineage::one_of(&arguments),
                    ("if" | "iff" | "iif", [test, results @ ..]) => {
                        chosen(vec![test.clone()], results.into())
                    }
                    _ => ColumnLineage::derived(Derivation::Computed, &arguments),
                }
            }
            _ => {
                let (mut parts, mut is_root) = (Vec::new(), true);
                let _ = rewrite(&mut node.clone(), |part| {
                    let is_whole = !std::mem::take(&mut is_root)
                        && matches!(
                            part,
                            Expr::Identifier(_) | Expr::Subquery(_) | Expr::Case { .. }
                        );
                    parts.extend(is_whole.then(|| value(part)));
                    Ok(is_whole)
                });
                ColumnLineage::derived(Derivation::Computed, &parts)
            }
        }
    }

    /// Of an aggregate or a window function over those of `rows` that agree in `keys`. Some pick a
    /// value, and the others summarise. Unless a key names the person, a picked value is that of
    /// the party which `party` gives.
    pub fn trace_call<'a>(
        &self,
        call: &Call,
        ty: Type,
        rows: &Relation,
        mut keys: impl Iterator<Item = &'a Attribute>,
        party: impl FnOnce() -> Party,
    ) -> ColumnLineage {
        let ordered = call.order.iter().map(|order| &order.expr);
        let arguments = call.arguments.iter().copied().chain(ordered);
        let mut arguments: Vec<ColumnLineage> = arguments
            .map(|argument| self.trace(argument, ty, rows))
            .collect();
        let collects = is_among(&call.name, COLLECTING);
        if arguments.is_empty() || !(collects || is_among(&call.name, PICKING)) {
            return ColumnLineage::derived(Derivation::Summarised, &arguments);
        }
        // The others only say which rows, but for a default and the values of a quantile.
        if !is_among(&call.name, "lag lead percentile_disc") {
            arguments = vec![
                arguments[0].clone(),
                ColumnLineage::derived(Derivation::Summarised, &arguments[1..]),
            ];
        }
        let mut picked = ColumnLineage {
            subject: if collects {
                Subject::Never
            } else {
                arguments[0].subject
            },
            ..ColumnLineage::derived(
                if collects {
                    Derivation::Computed
                } else {
                    Derivation::Copied
                },
                &arguments,
            )
        };
        if keys.all(|key| key.lineage.subject == Subject::Never) {
            picked.assign_to(party());
        }
        ColumnLineage {
            subject: if call.filter.is_none() {
                picked.subject
            } else {
                Subject::Never
            },
            ..picked
        }
    }

    /// Marks each side of a join as about someone else, if both name people and no condition says
    /// that they are the same.
    pub fn tell_sides_apart<'a>(
        &self,
        sides: [&mut Relation; 2],
        equal: impl IntoIterator<Item = [&'a Expr; 2]>,
    ) {
        let names = |lineage: &ColumnLineage| lineage.subject > Subject::Never;
        let is_same = |pair: [&Expr; 2]| {
            pair.iter()
                .zip(&sides)
                .all(|(key, side)| names(&self.trace_value(key, side)))
        };
        if !equal.into_iter().any(is_same)
            && sides
                .iter()
                .all(|side| side.attributes.iter().any(|own| names(&own.lineage)))
        {
            for side in sides {
                let party = Party::fresh();
                side.attributes
                    .iter_mut()
                    .for_each(|column| column.lineage.assign_to(party));
            }
        }
    }
}

/// One of `results`, as `tests` decide.
fn chosen(tests: Vec<ColumnLineage>, results: Vec<ColumnLineage>) -> ColumnLineage {
    let (value, tested) = (
        ColumnLineage::one_of(&results),
        ColumnLineage::derived(Derivation::Summarised, &tests),
    );
    ColumnLineage {
        sources: ColumnLineage::derived(Derivation::Copied, [&value, &tested]).sources,
        ..value
    }
}

/// Marks the columns of the side of an outer join that may find no match.
pub(crate) fn may_be_missing(attributes: &mut [Attribute], is_beside_person: bool) {
    for Attribute { lineage, .. } in attributes {
        lineage.copy_of = None;
        if is_beside_person {
            lineage.subject = lineage.subject.min(Subject::IfMatched);
        }
    }
}
