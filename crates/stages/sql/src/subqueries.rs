//! Subqueries in expressions that use nothing of the outer query, and so are computed once.

use marketkit_core::lineage::{ColumnLineage, Party, Subject};
use marketkit_core::prelude::*;
use sqlparser::ast::Query;

use crate::planner::Planner;
use crate::relation::{Attribute, Relation};
use crate::types::{Type, Typed};

impl Planner<'_> {
    fn subquery(&self, query: &Query) -> Result<Relation> {
        let relation = self.in_subquery(Vec::new(), None).query(query)?;
        self.notes.note_rows(&relation.rows);
        let value = relation
            .visible()
            .next()
            .map(of_another_row)
            .unwrap_or_default();
        self.notes
            .subqueries
            .borrow_mut()
            .insert(query.to_string(), value);
        Ok(relation)
    }

    pub fn has_rows(&self, query: &Query) -> Result<bool> {
        Ok(self.subquery(query)?.plan.limit(1).collect()?.height() > 0)
    }

    pub fn one_column(&self, query: &Query) -> Result<(Column, Type)> {
        let Relation {
            plan, attributes, ..
        } = self.subquery(query)?;
        let only = only_column(&attributes)?;
        Ok((frame::collect(plan)?.column(&only.id)?.clone(), only.ty))
    }

    pub fn one_value(&self, query: &Query) -> Result<Typed> {
        let (values, ty) = self.one_column(query)?;
        let value = match values.len() {
            0 => AnyValue::Null,
            1 => values.get(0)?.into_static(),
            many => return Err(too_many_rows(many)),
        };
        Ok(Typed::new(
            lit(Scalar::new(values.dtype().clone(), value)),
            ty,
        ))
    }
}

pub(crate) fn only_column(columns: &[Attribute]) -> Result<&Attribute> {
    match columns {
        [only] => Ok(only),
        _ => Err(Error::usage(format!(
            "the subquery gives {} columns where one is needed",
            columns.len()
        ))
        .fix("select one column")),
    }
}

pub(crate) fn too_many_rows(rows: usize) -> Error {
    Error::failed(format!(
        "the subquery gives {rows} rows where one value is needed"
    ))
    .fix("use IN, an aggregate, or ORDER BY with LIMIT 1")
}

/// The lineage of a subquery's column in the outer query, whose row may be about someone else.
pub(crate) fn of_another_row(column: &Attribute) -> ColumnLineage {
    let mut value = column.lineage.reformatted();
    value.assign_to(Party::fresh());
    ColumnLineage {
        subject: Subject::Never,
        ..value
    }
}
