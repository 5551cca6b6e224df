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
const STATUS: &str = "state stage result statut estado stato situacao";
/// With one of these, it is the status of something else, such as the customer's subscription.
const OF_OTHERS: &str = "customer client cliente user member membership subscription account contract plan email mail sms consent marital loyalty \
    stock product return refund review survey fraud verification previous last date time at reason";
const CANCELLED: &str = "cancelled canceled void voided";
const WITH_CANCELLED: &str = "cancelled canceled void voided order is flag at on date";
/// How the words for it start, in the languages of `languages/`.
const STEMS: &str = "cancel void fail declin reject storn fehlgeschl abgebroch abgelehnt annul refusé échou Échou anulad fallid rechazad \
    falh recusad fallit geannul mislukt キャンセル";
/// The money went back, though no row of the file takes it off.
const REFUNDED: [&str; 5] = ["refunded", "fully refunded", "chargeback", "dispute lost", "lost dispute"];
/// Ahead of such a word, or with its noun, the sale itself still stands.
const QUALIFIERS: &str = "not non no partial partially pending delivery refund return cancellation";

pub(crate) const REASON: &str = "cancelled or failed";

pub(crate) struct Cancellations {
    /// Columns of statuses, and of flags or dates of cancelling.
    statuses: Vec<usize>,
    marks: Vec<usize>,
    /// The file has no negative rows, so only a status can take a refund off.
    takes_refunded: bool,
    order: Option<usize>,
    /// Those of which one is negative on a refund.
    signed: Vec<usize>,
    /// The orders with a cancelled sale, once the whole file has been read for them.
    orders: Option<PlHashSet<String>>,
}

fn says_cancelled(status: &str) -> bool {
    let starts = |word: &str, stem: &str| word.get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem));
    let mut words = status.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_qualifier = |word: &str| QUALIFIERS.split(' ').any(|other| word.eq_ignore_ascii_case(other));
    let is_stem = |word: &str| word.len() > 3 && STEMS.split_whitespace().any(|stem| starts(word, stem));
    let first = words.find(|word| is_qualifier(word) || is_stem(word));
    status.eq_ignore_ascii_case("cancellation")
        || (first.is_some_and(|word| !is_qualifier(word)) && !words.next().is_some_and(|next| starts(next, "request")))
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
        let columns = |fits: &dyn Fn(usize, Words) -> bool| -> Vec<usize> {
            (0..table.header.len()).filter(|&column| fits(column, table.words(column))).collect()
        };
        let is_status = |column: usize, words: Words| {
            let is_named = ["status", "ステータス"].iter().any(|word| table.normal_header[column].contains(word));
            (is_named || (words.has_any(STATUS) && !words.has_any("ship shipping billing address")))
                && !words.has_any(OF_OTHERS)
        };
        let column_of = |name: &String| fields.iter().find(|field| field.name == *name)?.column;
        let value = spec.value.as_ref();
        let factors = value.and_then(|name| spec.fields[name].product_of.as_ref()).into_iter().flatten();
        let mut own = Self {
            statuses: columns(&is_status),
            marks: columns(&|_, words| words.has_any(CANCELLED) && words.is_within(WITH_CANCELLED)),
            takes_refunded: false,
            order: spec.key.as_ref().and_then(column_of),
            signed: value.into_iter().chain(factors).filter_map(column_of).collect(),
            orders: None,
        };
        let has_refunds = (table.first_row..table.sample.rows()).any(|row| own.is_negative(&*table.sample, row));
        own.takes_refunded = spec.fields.contains_key("ordered_at") && !has_refunds;
        (!own.statuses.is_empty() || !own.marks.is_empty()).then_some(own)
    }

    pub fn are_in_sample(&self, table: &Table) -> bool {
        (table.first_row..table.sample.rows()).any(|row| self.is_marked(&*table.sample, row))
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
        let is_refunded =
            |text: &str| self.takes_refunded && REFUNDED.iter().any(|word| text.eq_ignore_ascii_case(word));
        self.statuses.iter().any(|&column| matches!(batch.cell(row, column), Cell::Text(text) if says_cancelled(&text) || is_refunded(&text)))
            || self.marks.iter().any(|&column| is_set(batch.cell(row, column)))
    }

    fn is_negative(&self, batch: &dyn Batch, row: usize) -> bool {
        let readings = self.signed.iter().flat_map(|&column| number::read(&batch.cell(row, column)).0.0);
        readings.flatten().any(|number| number.digits < 0)
    }
}
