//! Cancelled, failed and voided orders in a file that no layout describes.

use marketkit_core::Result;
use marketkit_core::polars::prelude::PlHashSet;

use crate::binding::BoundField;
use crate::cells::{Cell, flag, number};
use crate::formats::Batch;
use crate::table::Table;
use crate::wording::Words;
use crate::{Reader, SourceSpec};

/// A source with one of these fields holds sales.
const TIMES_OF_SALES: [&str; 2] = ["ordered_at", "converted_at"];
const STATUS: &str =
    "status state statut estado stato situação situacao bestellstatus orderstatus zahlungsstatus ステータス";
/// Other words make it the status of something else, such as the customer's subscription.
const OF_A_SALE: &str = "order payment financial transaction invoice purchase sale booking line item name desc description current final \
    de del do da du la commande pedido ordine pago pagamento paiement is flag at on date";
const CANCELLED: &str = "cancelled canceled cancellation void voided";
/// How the words for it start, in the languages of `languages/`.
const STEMS: [&str; 13] = [
    "cancel",
    "void",
    "fail",
    "declin",
    "storn",
    "fehlgeschl",
    "annul",
    "anulad",
    "geannul",
    "mislukt",
    "échou",
    "Échou",
    "キャンセル",
];
/// With one of these, the sale itself still stands.
const QUALIFIERS: [&str; 9] =
    ["not", "non", "no", "partial", "partially", "request", "requested", "delivery", "refund"];

pub(crate) const REASON: &str = "cancelled or failed";

pub(crate) struct Cancellations {
    /// Columns of statuses, and of flags or dates of cancelling.
    statuses: Vec<usize>,
    marks: Vec<usize>,
    order: Option<usize>,
    /// Those of which one is negative on a refund.
    signed: Vec<usize>,
    /// The orders with a cancelled sale, once the whole file has been read for them.
    orders: Option<PlHashSet<String>>,
}

fn says_cancelled(status: &str) -> bool {
    let starts = |word: &str, stem: &str| word.get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem));
    let mut words = status.split(|c: char| !c.is_alphanumeric());
    words.clone().any(|word| STEMS.iter().any(|stem| starts(word, stem)))
        && !words.any(|word| QUALIFIERS.iter().any(|other| word.eq_ignore_ascii_case(other)))
}

impl SourceSpec {
    fn holds_sales(&self) -> bool {
        !self.keep_cancelled
            && (self.fields.contains_key("item_id") && self.event_time.is_some()
                || TIMES_OF_SALES.iter().any(|time| self.fields.contains_key(*time)))
    }
}

impl Cancellations {
    pub fn bind(table: &Table, reader: &Reader, fields: &[BoundField]) -> Option<Self> {
        let spec = Some(reader.spec).filter(|spec| spec.holds_sales())?;
        let columns = |kind: &str| -> Vec<usize> {
            let fits = |words: &Words| words.has_any(kind) && words.is_within(&format!("{kind} {OF_A_SALE}"));
            (0..table.header.len()).filter(|&column| fits(&table.words(column))).collect()
        };
        let column_of = |name: &String| fields.iter().find(|field| field.name == *name)?.column;
        let value = spec.value.as_ref();
        let factors = value.and_then(|name| spec.fields[name].product_of.as_ref()).into_iter().flatten();
        let own = Self {
            statuses: columns(STATUS),
            marks: columns(CANCELLED),
            order: spec.key.as_ref().and_then(column_of),
            signed: value.into_iter().chain(factors).filter_map(column_of).collect(),
            orders: None,
        };
        (!own.statuses.is_empty() || !own.marks.is_empty()).then_some(own)
    }

    /// The headers that it goes by.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.statuses.iter().chain(&self.marks).copied()
    }

    /// Whether the row is set aside, or `None` if that depends on its order's other rows and those have not been read.
    ///
    /// A line without a status has its order's. A negative row takes back a sale, and so counts unless that sale does not.
    pub fn covers(&self, batch: &dyn Batch, row: usize) -> Option<bool> {
        let is_cancelled = self.is_marked(batch, row);
        if is_cancelled && !self.is_negative(batch, row) {
            return Some(true);
        }
        let lacks_status =
            || !self.statuses.is_empty() && self.statuses.iter().all(|&column| batch.cell(row, column) == Cell::Empty);
        match self.order.filter(|_| is_cancelled || lacks_status()) {
            Some(order) => Some(self.orders.as_ref()?.contains(&*batch.cell(row, order).spelled())),
            None => Some(false),
        }
    }

    pub fn read_orders(&mut self, table: &Table) -> Result<()> {
        let mut orders = PlHashSet::default();
        table.scan(|batch, rows| {
            let sales = rows.filter(|&row| self.is_marked(batch, row) && !self.is_negative(batch, row));
            orders.extend(sales.filter_map(|row| Some(batch.cell(row, self.order?).spelled().into_owned())));
        })?;
        orders.remove("");
        self.orders = Some(orders);
        Ok(())
    }

    fn is_marked(&self, batch: &dyn Batch, row: usize) -> bool {
        let is_date =
            |text: &str| text.len() > 5 && !text.starts_with("0000") && text.starts_with(|c: char| c.is_ascii_digit());
        let is_set = |cell: Cell| {
            flag::read(&cell).unwrap_or_else(|| is_date(&cell.spelled()) || says_cancelled(&cell.spelled()))
        };
        self.statuses.iter().any(|&column| matches!(batch.cell(row, column), Cell::Text(text) if says_cancelled(&text)))
            || self.marks.iter().any(|&column| is_set(batch.cell(row, column)))
    }

    fn is_negative(&self, batch: &dyn Batch, row: usize) -> bool {
        let readings = self.signed.iter().flat_map(|&column| number::read(&batch.cell(row, column)).0.0);
        readings.flatten().any(|number| number.digits < 0)
    }
}
