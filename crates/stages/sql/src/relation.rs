//! A plan, with the SQL names and types of its columns.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use marketkit_core::lineage::{ColumnLineage, Lineage, SourceColumn};
use marketkit_core::prelude::*;

use crate::types::{Type, Typed};

/// Sets off the number that makes a column's name in the plan unique. No query contains it.
const ID_MARK: char = '\u{e000}';

#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub table: Option<String>,
    pub name: String,
    /// The column's name in the plan, which no other column has.
    pub id: String,
    pub ty: Type,
    /// Left out of `*` and of names without a table: working columns, and those merged by USING.
    pub hidden: bool,
    pub lineage: ColumnLineage,
}

impl Attribute {
    pub fn new(name: &str, ty: Type) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let id = format!(
            "{name}{ID_MARK}{}{ID_MARK}",
            NEXT.fetch_add(1, Ordering::Relaxed)
        );
        Self {
            table: None,
            name: name.into(),
            id,
            ty,
            hidden: false,
            lineage: ColumnLineage::default(),
        }
    }

    pub fn expr(&self) -> Expr {
        frame::named(&self.id)
    }

    pub fn typed(&self) -> Typed {
        Typed::new(self.expr(), self.ty)
    }
}

pub(crate) fn without_ids(text: &str) -> String {
    text.split(ID_MARK).step_by(2).collect()
}

/// What is known of a relation's rows, whatever its columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowLineage {
    /// Whether each is about one person.
    pub is_personal: bool,
    /// For each clause that has let rows affect one another: the columns in which those rows agree,
    /// and what the clause would have to do for another column to be among them.
    mixed: BTreeSet<(BTreeSet<Arc<SourceColumn>>, &'static str)>,
}

impl RowLineage {
    /// Of rows that come from those of all `parts`.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.is_personal |= part.is_personal;
            all.mixed.extend(part.mixed.iter().cloned());
        }
        all
    }

    /// Notes that rows which agree in `keys` affect one another.
    pub fn mix<'a>(&mut self, keys: impl IntoIterator<Item = &'a Attribute>, rule: &'static str) {
        self.mixed.insert((
            keys.into_iter()
                .filter_map(|key| key.lineage.copy_of.clone())
                .collect(),
            rule,
        ));
    }

    /// Notes that they become one row.
    pub fn group(&mut self, keys: &[Attribute], rule: &'static str) {
        self.mix(keys, rule);
        self.is_personal = keys.iter().any(|key| key.lineage.is_personal());
    }

    /// The rule that the query breaks, if rows that differ in `column` could affect one another.
    pub fn mixes(&self, column: &SourceColumn) -> Option<&'static str> {
        self.mixed
            .iter()
            .find(|(agreeing, _)| !agreeing.contains(column))
            .map(|(_, rule)| *rule)
    }
}

#[derive(Clone)]
pub(crate) struct Relation {
    pub plan: LazyFrame,
    pub attributes: Vec<Attribute>,
    pub rows: RowLineage,
}

/// A sort key. Nulls sort as the lowest value unless the query says otherwise.
#[derive(Clone)]
pub(crate) struct SortKey {
    pub attribute: Attribute,
    pub descending: bool,
    pub nulls_last: bool,
}

impl SortKey {
    pub fn ascending(attribute: &Attribute) -> Self {
        Self {
            attribute: attribute.clone(),
            descending: false,
            nulls_last: false,
        }
    }

    pub fn new(attribute: Attribute, options: &sqlparser::ast::OrderByOptions) -> Self {
        let descending = options.asc == Some(false);
        Self {
            attribute,
            descending,
            nulls_last: options.nulls_first.map_or(descending, |first| !first),
        }
    }
}

impl Relation {
    pub fn scan(table: LazyFrame, lineage: Option<&Lineage>, timezone: Tz) -> Result<Self> {
        let schema = frame::schema_of(&table)?;
        let is_personal = lineage.is_some_and(|lineage| lineage.has_personal_rows);
        let rows = RowLineage {
            is_personal,
            ..RowLineage::default()
        };
        let value = |(name, dtype): (&PlSmallStr, &DataType)| {
            let lineage = lineage
                .map(|lineage| lineage.column(name))
                .unwrap_or_default();
            (
                name.to_string(),
                Typed::from_stored(frame::named(name), dtype, timezone),
                lineage,
            )
        };
        Ok(Self {
            plan: table,
            attributes: Vec::new(),
            rows,
        }
        .project(schema.iter().map(value).collect()))
    }

    /// What a SELECT without FROM reads.
    pub fn one_row() -> Result<Self> {
        let mut rows = RowLineage::default();
        rows.mix([], "each SELECT must read the table");
        Ok(Self {
            plan: df!("row" => [true])?.lazy(),
            attributes: Vec::new(),
            rows,
        })
    }

    /// Adds a working column.
    pub fn compute(&mut self, name: &str, value: Typed) -> Attribute {
        self.compute_traced(name, value, ColumnLineage::default())
    }

    /// The same for one that may reach the result, or that rows are grouped by.
    pub fn compute_traced(
        &mut self,
        name: &str,
        value: Typed,
        lineage: ColumnLineage,
    ) -> Attribute {
        let attribute = Attribute {
            hidden: true,
            lineage,
            ..Attribute::new(name, value.ty)
        };
        self.plan = std::mem::take(&mut self.plan).with_column(value.expr.alias(&attribute.id));
        self.attributes.push(attribute.clone());
        attribute
    }

    /// A relation of just these named values.
    pub fn project(self, values: Vec<(String, Typed, ColumnLineage)>) -> Self {
        let (mut attributes, mut columns) = (Vec::new(), Vec::new());
        for (name, value, lineage) in values {
            let attribute = Attribute {
                lineage,
                ..Attribute::new(&name, value.ty)
            };
            columns.push(value.expr.alias(&attribute.id));
            attributes.push(attribute);
        }
        // Adding before selecting repeats a constant for every row.
        Self {
            plan: self.plan.with_columns(columns),
            ..self
        }
        .keep(attributes)
    }

    pub fn keep(self, attributes: Vec<Attribute>) -> Self {
        let plan = self
            .plan
            .select(attributes.iter().map(Attribute::expr).collect::<Vec<_>>());
        Self {
            plan,
            attributes,
            rows: self.rows,
        }
    }

    pub fn visible(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(|attribute| !attribute.hidden)
    }

    pub fn by_id(&self, id: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.id == id)
    }

    /// Sorts by `keys`. With `settle_ties`, rows that tie follow their other columns, so that the
    /// order does not depend on the order of the input.
    pub fn sorted(self, keys: &[SortKey], settle_ties: bool) -> Self {
        self.first_sorted(keys, settle_ties, None)
    }

    /// The same where no more than the first `wanted` rows are used, so that the others need not be
    /// held.
    pub fn first_sorted(
        mut self,
        keys: &[SortKey],
        settle_ties: bool,
        wanted: Option<usize>,
    ) -> Self {
        let is_key =
            |attribute: &Attribute| keys.iter().any(|key| key.attribute.id == attribute.id);
        let others = self
            .attributes
            .iter()
            .filter(|attribute| settle_ties && attribute.ty != Type::Opaque && !is_key(attribute));
        let mut others: Vec<SortKey> = others.map(SortKey::ascending).collect();
        others.sort_by_cached_key(|key| key.attribute.name.to_lowercase());
        let keys = [keys, &others].concat();
        if keys.is_empty() {
            return self;
        }
        let options = SortMultipleOptions::default()
            .with_order_descending_multi(keys.iter().map(|key| key.descending))
            .with_nulls_last_multi(keys.iter().map(|key| key.nulls_last));
        if let Some(wanted) = wanted {
            // Polars' own top-k keeps every batch that it has seen.
            let (names, options) = (
                Vec::from_iter(keys.iter().map(|key| key.attribute.id.clone())),
                options.clone(),
            );
            let trim = move |batch: DataFrame| {
                let first = batch.sort_impl(
                    batch.select(&names)?.into_columns(),
                    options.clone(),
                    Some((0, wanted)),
                )?;
                DataFrame::new(
                    first.height(),
                    first.columns().iter().map(apart_from_batch).collect(),
                )
            };
            self.plan = self.plan.map(trim, OptFlags::STREAMING, None, None);
        }
        let by: Vec<Expr> = keys.iter().map(|key| key.attribute.expr()).collect();
        Self {
            plan: self.plan.sort_by_exprs(by, options),
            ..self
        }
    }

    /// The plan under the names that the user sees. A name that repeats gets `_2`, `_3`, ….
    pub fn into_named(self) -> Result<LazyFrame> {
        if self.attributes.is_empty() {
            return Err(Error::usage("the query selects no columns")
                .fix("name a column, or `*`, after SELECT"));
        }
        let mut taken = PlHashSet::new();
        let name = |attribute: &Attribute| {
            let numbered = (2..).map(|number| format!("{}_{number}", attribute.name));
            let name = std::iter::once(attribute.name.clone())
                .chain(numbered)
                .find(|name| taken.insert(name.to_lowercase()));
            attribute.expr().alias(name.unwrap_or_default())
        };
        Ok(self
            .plan
            .select(self.attributes.iter().map(name).collect::<Vec<_>>()))
    }

    /// Of the plan that [`Relation::into_named`] gives.
    pub fn lineage(&self) -> Result<Lineage> {
        let schema = frame::schema_of(&self.clone().into_named()?)?;
        let columns = schema
            .iter_names()
            .cloned()
            .zip(self.attributes.iter().map(|column| column.lineage.clone()));
        Ok(Lineage {
            columns: columns.collect(),
            has_personal_rows: self.rows.is_personal,
            schema,
        })
    }

    /// The column that `table.name` or `name` means, in any letter case.
    pub fn find(&self, table: Option<&str>, name: &str) -> Result<Option<&Attribute>> {
        let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let in_reach = |attribute: &&Attribute| match table {
            Some(table) => attribute.table.as_ref().is_some_and(|own| same(own, table)),
            None => !attribute.hidden,
        };
        let mut found = self
            .attributes
            .iter()
            .filter(in_reach)
            .filter(|attribute| same(&attribute.name, name));
        match (found.next(), found.next()) {
            (Some(first), Some(_)) => Err(Error::usage(format!(
                "more than one column is called {}",
                words::quoted(name)
            ))
            .fix(format!(
                "say which table's, as in `{}.{name}`, or give one another name with AS",
                first.table.as_deref().unwrap_or("t")
            ))),
            (only, _) => Ok(only),
        }
    }
}

/// Texts that are taken from a batch share all its bytes, and keep them in memory.
fn apart_from_batch(column: &Column) -> Column {
    column.str().map_or_else(
        |_| column.clone(),
        |texts| frame::optional_text_column(column.name(), texts.iter()),
    )
}
