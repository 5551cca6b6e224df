//! Order lines to orders.

use marketkit_core::codes::{self, Key};
use marketkit_core::prelude::*;
use rayon::prelude::*;

/// What makes an order.
pub(crate) const KEY: [&str; 2] = ["customer_id", "order_id"];

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("order_id", FieldType::Id).optional(),
        Field::new("ordered_at", FieldType::Timestamp),
        Field::new("amount", FieldType::Money),
    ]
}

/// One row per order: `customer_id`, `order_id`, `ordered_at` (of its first line) and `amount`.
///
/// A line without an order id is an order of its own. Lines without a customer, a date or an amount
/// are left out. Times without a zone are local to `timezone`.
pub fn order_totals(lines: impl IntoFrame, timezone: Tz) -> Result<LazyFrame> {
    combine(complete(typed(lines.into_plan(), timezone)?)?.0)
}

/// Combines order lines into one row per order.
///
/// Writes `customer_id`, `order_id`, `ordered_at` (of the first line) and `amount`. A line without
/// an order id is an order of its own. Lines without a customer are left out and counted.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OrderTotals {}

impl StageConfig for OrderTotals {
    const NAME: &'static str = "order_totals";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "orders""#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table of lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.",
    )];
}

impl Stage for OrderTotals {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of("input", fields())])
    }

    fn properties(&self) -> Properties {
        Properties {
            unique_key: KEY.map(str::to_owned).into(),
            ..Properties::default()
        }
    }

    fn scope(&self) -> Scope {
        Scope::Key(self.properties().unique_key)
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (lines, findings) = complete(typed(inputs.get("input")?, context.timezone)?)?;
        Ok(Outcome::new(combine(lines)?, findings))
    }
}

/// The four fields under their stored types, whatever types the caller used.
pub(crate) fn typed(lines: LazyFrame, timezone: Tz) -> Result<LazyFrame> {
    typed_as(lines, &fields(), timezone)
}

/// The same where order ids only tell orders apart, so that whole numbers need not become text.
pub(crate) fn typed_to_add_up(lines: LazyFrame, timezone: Tz) -> Result<LazyFrame> {
    let mut fields = fields();
    if frame::schema_of(&lines)?.get("order_id") == Some(&DataType::Int64) {
        fields[1] = Field::any("order_id");
    }
    typed_as(lines, &fields, timezone)
}

fn typed_as(lines: LazyFrame, fields: &[Field], timezone: Tz) -> Result<LazyFrame> {
    let schema = frame::schema_of(&lines)?;
    require_fields(&schema, fields)?;
    if schema.get("currency").is_some_and(DataType::is_string) {
        let currencies = frame::collect(
            lines
                .clone()
                .select([col("currency").drop_nulls().unique()]),
        )?;
        if currencies.height() > 1 {
            return Err(Error::failed(
                "the orders are in more than one currency, and those never add without a rate",
            )
            .fix("convert `amount` to one currency first, or keep the rows of one currency"));
        }
    }
    // As it is, so that a table of orders that needs nothing is not copied.
    let is_stored = |field: &Field| {
        schema.get(&field.name) == field.kind.map(|kind| kind.data_type(timezone)).as_ref()
    };
    if fields.iter().all(is_stored) {
        return Ok(lines.select(
            fields
                .iter()
                .map(|field| col(&field.name))
                .collect::<Vec<_>>(),
        ));
    }
    typed_fields(lines, fields, timezone)
}

/// The lines that have a customer, a date and an amount, and the count of the others.
pub(crate) fn complete(lines: LazyFrame) -> Result<(LazyFrame, Findings)> {
    // As filters on nulls, these are answered from Parquet's statistics where there are none.
    let lacks = |name| col(name).is_null();
    let (is_incomplete, mut findings) = (
        lacks("customer_id")
            .or(lacks("ordered_at"))
            .or(lacks("amount")),
        Findings::default(),
    );
    let incomplete = frame::count(lines.clone().filter(is_incomplete.clone()))? as usize;
    if incomplete == 0 {
        return Ok((lines, findings));
    }
    let anonymous = frame::count(lines.clone().filter(lacks("customer_id")))? as usize;
    findings.drop_rows(anonymous, "no customer id");
    findings.drop_rows(incomplete - anonymous, "no date or no amount");
    Ok((lines.filter(is_incomplete.not()), findings))
}

pub(crate) fn combine(lines: LazyFrame) -> Result<LazyFrame> {
    if !has_repeated_orders(lines.clone())? {
        return Ok(lines);
    }
    let orders = (lines.clone().filter(col("order_id").is_not_null()))
        .group_by([col("customer_id"), col("order_id")])
        .agg([col("ordered_at").min(), col("amount").sum()]);
    Ok(concat(
        [orders, lines.filter(col("order_id").is_null())],
        UnionArgs::default(),
    )?)
}

/// The same, but for the input of a step which says that it has a row for each order.
pub(crate) fn combine_unless_keyed(lines: LazyFrame, context: &Context) -> Result<LazyFrame> {
    if context.input_key == KEY {
        Ok(lines)
    } else {
        combine(lines)
    }
}

/// The order ids so far.
#[derive(Default)]
struct Seen {
    hashes: Vec<u64>,
    /// Its length, then its first bytes.
    last: Option<(usize, u128)>,
    /// Whether an id was no higher, and no lower, than the one before it.
    fell: bool,
    rose: bool,
}

impl Seen {
    fn add(&mut self, id: (usize, u128), hash: u64) {
        if let Some(last) = self.last.replace(id) {
            (self.fell, self.rose) = (self.fell | (id <= last), self.rose | (id >= last));
        }
        self.hashes.push(hash);
    }
}

/// Many exports have one row per order already. Ids that only rise or only fall show that, and else
/// sorting eight bytes a row does, at a fraction of the time and memory of grouping. A chance
/// collision only costs the shortcut.
fn has_repeated_orders(lines: LazyFrame) -> Result<bool> {
    let mut seen = frame::fold_batches(
        lines.select([col("order_id")]),
        true,
        Seen::default(),
        |seen, batch| {
            let ids = batch.column("order_id")?.drop_nulls();
            if let Ok(numbers) = ids.i64() {
                (numbers.into_no_null_iter()).for_each(|id| seen.add((0, id as u128), id as u64));
                return Ok(());
            }
            let ids = ids.str()?;
            for (key, lead) in Key::of_each(ids).into_iter().zip(codes::leads(ids)) {
                seen.add((key.length(), lead), key.mixed(0));
            }
            Ok(())
        },
    )?;
    if !(seen.fell && seen.rose) {
        return Ok(false);
    }
    seen.hashes.par_sort_unstable();
    Ok(seen.hashes.windows(2).any(|pair| pair[0] == pair[1]))
}
