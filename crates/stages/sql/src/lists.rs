//! Lists: making them, and reading them. Positions count from 1.

use marketkit_core::prelude::*;
use sqlparser::ast::Expr as Node;

use crate::arguments::{Arguments, Function, MANY, function};
use crate::dates::shift;
use crate::names::has;
use crate::planner::Planner;
use crate::refuse::unsupported;
use crate::relation::Relation;
use crate::text::to_text;
use crate::types::{Step, Type, Typed, common_type, date_literal, mismatch, unify};

const MAX_SERIES: i64 = 10_000_000;

pub(crate) const FUNCTIONS: &[Function] = &[
    function("list_value array_construct", 1..=MANY, |a| {
        let (items, ty) = unify(a.to_vec(), a.timezone)?;
        let literals: Option<Vec<_>> = a.iter().map(|item| item.literal.clone()).collect();
        let literal = literals.filter(|_| ty.is_number()).map(|all| all.join(","));
        Ok(Typed {
            expr: concat_list(items)?,
            ty: ty.list()?,
            literal,
        })
    }),
    function(
        "generate_series range generate_array generate_date_array",
        1..=3,
        series,
    ),
    function("array_length array_size", 1..=1, |a| {
        Ok(Typed::new(
            list(a)?.0.len().cast(DataType::Int64),
            Type::Integer,
        ))
    }),
    function("list_extract list_element", 2..=2, |a| {
        if a[0].ty == Type::Text {
            return a.call("substr", [&a[0], &a[1], &Typed::integer(1)]);
        }
        let ((list, item), number) = (list(a)?, a.get_as(1, Type::Integer)?);
        let index = when(number.clone().gt(lit(0)))
            .then(number.clone() - lit(1))
            .when(number.clone().lt(lit(0)))
            .then(number)
            .otherwise(lit(NULL));
        Ok(Typed::new(list.get(index, true), item))
    }),
    function("list_slice", 3..=3, |a| {
        let length = a.call("length", [&a[0]])?.expr;
        let place = |index: usize| {
            let number = a.get_as(index, Type::Integer)?;
            let from_end = length.clone() + number.clone() + lit(1);
            Ok::<_, Error>(
                when(number.clone().lt(lit(0)))
                    .then(from_end)
                    .otherwise(number),
            )
        };
        let at_least = |value: Expr, least| {
            when(value.clone().lt(lit(least)))
                .then(lit(least))
                .otherwise(value)
        };
        let skipped = at_least(place(1)?, 1) - lit(1);
        let count = at_least(place(2)? - skipped.clone(), 0);
        Ok(Typed::new(
            match a[0].ty {
                Type::List(_) => list(a)?
                    .0
                    .slice(skipped, count)
                    .cast(a[0].ty.data_type(a.timezone)),
                _ => a.text(0)?.str().slice(skipped, count),
            },
            a[0].ty,
        ))
    }),
    function(
        "list_contains list_has array_contains array_has",
        2..=2,
        |a| {
            let ty = common_type([list(a)?.1, a[1].ty])?;
            let found = a
                .get_as(0, ty.list()?)?
                .list()
                .contains(a.get_as(1, ty)?, false);
            let has_items = list(a)?.0.len().gt(lit(0));
            Ok(Typed::new(has_items.and(found), Type::Boolean))
        },
    ),
    function("array_to_string", 2..=2, |a| {
        let (list, item) = list(a)?;
        let texts = list.eval(to_text(Typed::new(element(), item), a.timezone)?);
        let has_text = texts.clone().list().agg(element().count()).gt(lit(0));
        let joined = when(has_text).then(texts.list().join(a.text(1)?, true));
        Ok(Typed::new(joined.otherwise(lit(NULL)), Type::Text))
    }),
    function("list_sort array_sort", 1..=1, |a| {
        let options = SortOptions::default().with_nulls_last(true);
        Ok(Typed::new(list(a)?.0.sort(options), a[0].ty))
    }),
    function("list_distinct array_distinct", 1..=1, |a| {
        Ok(Typed::new(
            list(a)?.0.eval(element().drop_nulls().unique_stable()),
            a[0].ty,
        ))
    }),
];

impl Planner<'_> {
    /// `list` with `body` in place of each item, or with just those for which it is true.
    pub fn for_each_item(
        &self,
        list: Typed,
        body: &Node,
        is_filter: bool,
        rows: &Relation,
    ) -> Result<Typed> {
        if self.item.is_some() || has(body, |node| matches!(node, Node::Identifier(_))) {
            return Err(
                unsupported("a lambda that uses a column or is inside another")
                    .fix("unnest the list"),
            );
        }
        let (planner, items) = (self.in_lambda(item_type(&list)?), list.expr.list());
        if is_filter {
            return Ok(Typed::new(
                items.eval(element().filter(planner.condition(body, rows)?)),
                list.ty,
            ));
        }
        let new = planner.scalar(body, rows)?;
        // The test repeats a constant for each item.
        let each = when(element().is_null())
            .then(new.expr.clone())
            .otherwise(new.expr);
        Ok(Typed::new(items.eval(each), new.ty.list()?))
    }
}

/// The first argument, and the type of its items.
fn list(a: &Arguments) -> Result<(ListNameSpace, Type)> {
    Ok((a[0].expr.clone().list(), item_type(&a[0])?))
}

pub(crate) fn item_type(list: &Typed) -> Result<Type> {
    match list.ty {
        Type::List(item) => Ok(*item),
        other => Err(mismatch(Type::List(&Type::Text), other)
            .fix("make one with string_split(…), generate_series(…) or [1, 2, 3]")),
    }
}

/// From a start to an end, which `range` leaves out.
fn series(a: &Arguments) -> Result<Typed> {
    let mut values = a.to_vec();
    if values.len() == 1 {
        values.insert(0, Typed::integer(0));
    }
    for end in &mut values[..2] {
        if let Some(text) = end.literal.as_ref().filter(|_| end.ty == Type::Text) {
            *end = date_literal(text, a.timezone)?;
        }
    }
    let is_dated = values[0].ty.is_temporal();
    if values.len() == 2 {
        let one = Typed::integer(1);
        values.push(if is_dated {
            Typed::new(one.expr, Type::Interval(Step::Days))
        } else {
            one
        });
    }
    let (ends, step) = match values[2].ty {
        Type::Interval(step) if is_dated => (Type::Timestamp, step),
        _ if is_dated => {
            return Err(mismatch(Type::Interval(Step::Days), values[2].ty)
                .fix("give a step such as INTERVAL 1 MONTH"));
        }
        _ => (Type::Integer, Step::Micros),
    };
    let gives_dates = values[0].ty == Type::Date && step != Step::Micros;
    let types = [ends, ends, if is_dated { values[2].ty } else { ends }];
    let (has_end, timezone) = (a.name != "range", a.timezone);
    let lists = Arguments { values, ..*a }.try_map(&types, move |row| {
        let (start, end, by) = (row.integer(0), row.integer(1), row.integer(2));
        let length = end
            .saturating_sub(start)
            .checked_div(by.saturating_mul(step.micros()));
        if length.is_none_or(|length| length > MAX_SERIES) {
            let most = words::thousands(MAX_SERIES);
            return Err(
                Error::failed(format!("the series has more than {most} values"))
                    .fix("check its start, its end and its step"),
            );
        }
        let is_within = |value: &i64| value.cmp(&end) == 0.cmp(&by) || (has_end && *value == end);
        let all = std::iter::successors(Some(start), |value| shift(*value, by, step, timezone));
        let day = |instant| i64::from(calendar::day_number(calendar::day_of(instant, timezone)));
        let items = all
            .take_while(is_within)
            .map(|value| if gives_dates { day(value) } else { value });
        Ok(Some(Vec::from_iter(items)))
    })?;
    let ty = if gives_dates { Type::Date } else { ends }.list()?;
    Ok(Typed::new(lists.expr.cast(ty.data_type(timezone)), ty))
}
