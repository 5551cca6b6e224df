//! A plan, with the SQL names and types of its columns.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use marketkit_core::codes::inverse;
use marketkit_core::lineage::{ColumnLineage, Lineage, SourceColumn};
use marketkit_core::order::Order;
use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;

use crate::intervals;
use crate::types::{Type, Typed};

/// Sets off the number that makes a column's name in the plan unique. No query contains it.
const ID_MARK: char = '\u{e000}';
/// How the id of an exact amount ends, or that of a float which was computed from one.
const AMOUNT_END: &str = "$\u{e000}";

#[derive(Clone, Debug, PartialEq)]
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
        Self::computed(name, ty, [])
    }

    /// One whose values are computed from `sources`.
    pub fn computed<'a>(name: &str, ty: Type, sources: impl IntoIterator<Item = &'a Expr>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let is_amount = matches!(ty, Type::Decimal(_))
            || (ty == Type::Float && sources.into_iter().any(comes_from_amounts));
        let end = &AMOUNT_END[usize::from(!is_amount)..];
        let id = format!(
            "{name}{ID_MARK}{}{end}",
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

/// Whether it reads an amount, or a number that was written with decimals.
pub(crate) fn comes_from_amounts(values: &Expr) -> bool {
    values.into_iter().any(|node| match node {
        Expr::Column(id) => id.ends_with(AMOUNT_END),
        Expr::Literal(LiteralValue::Scalar(scalar)) => {
            matches!(*scalar.value(), AnyValue::Decimal(digits, _, scale) if digits % 10_i128.pow(scale as u32) != 0)
        }
        _ => false,
    })
}

pub(crate) fn without_ids(text: &str) -> String {
    text.split(ID_MARK).step_by(2).collect()
}

/// What is known of a relation's rows, whatever its columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowLineage {
    /// Whether each is about one person.
    pub is_personal: bool,
    /// Whether ORDER BY has put them in their order, and not the order of the input.
    pub is_ordered: bool,
    /// Whether they come from a table whose columns are traced. The others are whole wherever the
    /// query runs, so nothing that it does among their rows can mix keys.
    pub is_traced: bool,
    /// Whether they are more than a table's rows, one by one.
    pub is_mixed: bool,
    /// Whether they are the groups of one grouping.
    pub are_groups: bool,
    /// Whether they have been measured, and take next to no memory.
    pub are_few: bool,
    /// For each clause that has let traced rows affect one another: the columns in which those rows agree,
    /// and what the clause would have to do for another column to be among them.
    mixed: BTreeSet<(BTreeSet<Arc<SourceColumn>>, &'static str)>,
}

impl RowLineage {
    /// Of rows that come from those of all `parts`.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.is_personal |= part.is_personal;
            all.is_traced |= part.is_traced;
            all.is_mixed |= part.is_mixed;
            all.mixed.extend(part.mixed.iter().cloned());
        }
        all
    }

    /// Notes that rows which agree in `keys` affect one another.
    pub fn mix<'a>(&mut self, keys: impl IntoIterator<Item = &'a Attribute>, rule: &'static str) {
        let agreeing = keys
            .into_iter()
            .filter_map(|key| key.lineage.copy_of.clone());
        self.mixed
            .extend(self.is_traced.then(|| (agreeing.collect(), rule)));
        self.is_mixed = true;
    }

    /// Notes that they become one row.
    pub fn group(&mut self, keys: &[Attribute], rule: &'static str) {
        self.mix(keys, rule);
        (self.is_ordered, self.are_groups) = (false, true);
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

#[derive(Clone)]
pub(crate) struct SortKey {
    pub attribute: Attribute,
    pub descending: bool,
    pub nulls_last: bool,
}

impl SortKey {
    /// From null up, as ties are broken.
    pub fn ascending(attribute: &Attribute) -> Self {
        Self {
            attribute: attribute.clone(),
            descending: false,
            nulls_last: false,
        }
    }

    pub fn options(keys: &[Self]) -> SortMultipleOptions {
        SortMultipleOptions::default()
            .with_order_descending_multi(keys.iter().map(|key| key.descending))
            .with_nulls_last_multi(keys.iter().map(|key| key.nulls_last))
    }

    /// Each row's place in the order of `keys`. Polars sorts by this one number several times as
    /// fast as by texts, and still leaves out a sort that nothing sees.
    fn places(keys: &[Self]) -> Expr {
        let ways = Vec::from_iter(keys.iter().map(|key| (key.descending, key.nulls_last)));
        let places = move |columns: &mut [Column]| {
            let mut order = Order::new(columns.iter().map(Column::len).max().unwrap_or(0));
            for (column, &(descending, nulls_last)) in columns.iter().zip(&ways) {
                (order.then_by(column, descending, nulls_last))
                    .map_err(|error| polars_err!(ComputeError: "{error}"))?;
            }
            Ok(Column::new("place".into(), inverse(&order.into_rows())))
        };
        apply_multiple(
            places,
            Vec::from_iter(keys.iter().map(|key| key.attribute.expr())),
            |_: &Schema, _: &[Field]| Ok(Field::new("place".into(), DataType::UInt32)),
            false,
        )
    }

    /// Nulls come last unless the query says otherwise.
    pub fn new(attribute: Attribute, options: &sqlparser::ast::OrderByOptions) -> Self {
        Self {
            attribute,
            descending: options.asc == Some(false),
            nulls_last: options.nulls_first != Some(true),
        }
    }
}

impl Relation {
    pub fn scan(table: LazyFrame, lineage: Option<&Lineage>, timezone: Tz) -> Result<Self> {
        let schema = frame::schema_of(&table)?;
        let is_personal = lineage.is_some_and(|lineage| lineage.has_personal_rows);
        let rows = RowLineage {
            is_personal,
            is_traced: lineage.is_some_and(|lineage| !lineage.columns.is_empty()),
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
        Ok(Self {
            plan: df!("row" => [true])?.lazy(),
            attributes: Vec::new(),
            rows: RowLineage::default(),
        })
    }

    pub fn empty(attributes: Vec<Attribute>, timezone: Tz) -> Self {
        let columns = attributes
            .iter()
            .map(|own| (own.id.as_str(), own.ty.data_type(timezone)));
        Self {
            plan: DataFrame::empty_with_schema(&frame::schema(columns)).lazy(),
            attributes,
            rows: RowLineage::default(),
        }
    }

    /// Whether it does no more than read and filter a table.
    pub fn only_reads(&self) -> bool {
        use DslPlan::{DataFrameScan, Filter, HStack, IR, Scan, Select};
        let is_read = |node: &DslPlan| {
            matches!(
                node,
                DataFrameScan { .. }
                    | Filter { .. }
                    | HStack { .. }
                    | IR { .. }
                    | Scan { .. }
                    | Select { .. }
            )
        };
        !self.rows.is_mixed && self.plan.logical_plan.into_iter().all(is_read)
    }

    /// The same rows, computed now.
    pub fn computed(self) -> Result<Self> {
        Ok(Self {
            plan: frame::collect(self.plan)?.lazy(),
            ..self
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
            ..Attribute::computed(name, value.ty, [&value.expr])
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
                ..Attribute::computed(&name, value.ty, [&value.expr])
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
        let others = match settle_ties {
            true => self.tie_breakers(keys),
            false => Vec::new(),
        };
        let keys = [keys, &others].concat();
        if keys.is_empty() {
            return self;
        }
        if let Some(wanted) = wanted {
            // Polars' own top-k keeps every batch that it has seen.
            let (names, options) = (
                Vec::from_iter(keys.iter().map(|key| key.attribute.id.clone())),
                SortKey::options(&keys),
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
        Self {
            plan: (self.plan).sort_by_exprs([SortKey::places(&keys)], Default::default()),
            ..self
        }
    }

    /// The columns that rows follow where they tie in `keys`.
    pub fn tie_breakers(&self, keys: &[SortKey]) -> Vec<SortKey> {
        let is_key = |own: &Attribute| keys.iter().any(|key| key.attribute.id == own.id);
        let others = (self.attributes.iter()).filter(|own| !own.ty.is_nested() && !is_key(own));
        let mut others: Vec<SortKey> = others.map(SortKey::ascending).collect();
        others.sort_by_cached_key(|key| key.attribute.name.to_lowercase());
        others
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
            let values = match attribute.ty {
                Type::Interval(step) => intervals::to_text(attribute.typed(), step, Tz::UTC)?,
                _ => attribute.expr(),
            };
            Ok(values.alias(name.unwrap_or_default()))
        };
        Ok(self.plan.select(
            self.attributes
                .iter()
                .map(name)
                .collect::<Result<Vec<_>>>()?,
        ))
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

    pub fn find(&self, table: Option<&str>, name: &str) -> Result<Option<&Attribute>> {
        find(&self.attributes, table, name)
    }
}

/// The column that `table.name` or `name` means, in any letter case.
pub(crate) fn find<'a>(
    columns: &'a [Attribute],
    table: Option<&str>,
    name: &str,
) -> Result<Option<&'a Attribute>> {
    let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
    let in_reach = |attribute: &&Attribute| match table {
        Some(table) => attribute.table.as_ref().is_some_and(|own| same(own, table)),
        None => !attribute.hidden,
    };
    let mut found = columns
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

/// Texts that are taken from a batch share all its bytes, and keep them in memory.
fn apart_from_batch(column: &Column) -> Column {
    column.str().map_or_else(
        |_| column.clone(),
        |texts| frame::optional_text_column(column.name(), texts.iter()),
    )
}
