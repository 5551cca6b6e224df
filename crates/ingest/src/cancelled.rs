//! Cancelled, failed and voided orders in a file that no layout describes.

use std::ops::Range;

use marketkit_core::prelude::*;

use crate::cells::{Cell, flag, number};
use crate::field::BoundField;
use crate::formats::Batch;
use crate::names::plain;
use crate::refunds::Refunds;
use crate::table::Table;
use crate::wording::Words;
use crate::{Reader, SourceSpec};

const STATUS: &str = "state stage result statut estado stato situacao";
/// With one of these, it is the status of something else, such as the customer's subscription.
const OF_OTHERS: &str = "customer client cliente user member membership subscription account contract plan email mail sms consent marital loyalty \
    stock product return refund review survey fraud verification previous last date time at reason";
const CANCELLED: &str = "cancelled canceled void voided";
const WITH_CANCELLED: &str = "cancelled canceled void voided order is flag at on date";
const WITH_REASON: &str = "cancel cancelled canceled cancellation void order reason";
/// How the words for it start, in the languages of `languages/`.
const STEMS: &str = "cancel void fail declin reject storn fehlgeschl abgebroch abgelehnt annul refusé échou Échou anulad fallid rechazad \
    falh recusad fallit geannul mislukt キャンセル";
/// The money went back, though no row of the file takes it off.
const REFUNDED: &str = "refunded fullyrefunded returned chargeback disputelost lostdispute erstattet retourniert rembourse remboursee \
    retourne retournee reembolsado reembolsada devuelto devuelta devolvido devolvida estornado rimborsato reso terugbetaald geretourneerd";
/// Ahead of such a word, or with its noun, the sale itself still stands.
const QUALIFIERS: &str = "not non no partial partially pending delivery refund return cancellation";

pub(crate) const REASON: &str = "cancelled or failed";

pub(crate) struct Cancellations {
    /// Columns of statuses, and of flags or dates of cancelling.
    statuses: Vec<usize>,
    marks: Vec<usize>,
    /// A column of reasons for cancelling, in a file that has neither of those.
    reason: Option<usize>,
    /// Not where a column has the amounts refunded, nor for conversions, which keep a refunded sale
    /// with its status.
    takes_refunded: bool,
    order: Option<usize>,
    customer: Option<usize>,
    /// Those of which one is negative on a refund.
    signed: Vec<usize>,
    whole_file: Option<WholeFile>,
}

/// What a row's own cells cannot show.
#[derive(Default)]
struct WholeFile {
    /// The orders and the customers on negative rows. An empty customer could be anyone.
    negative_orders: PlHashSet<String>,
    negative_customers: PlHashSet<String>,
    /// The orders with a sale that did not stand, each with its customer.
    orders: PlHashMap<String, (Fate, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Stands,
    Refunded,
    Cancelled,
}

/// What each status that has been seen says. A file has few.
type Statuses = PlHashMap<String, Fate>;

impl WholeFile {
    /// A refunded sale stays only where a negative row may be what takes it back.
    fn sets_aside(&self, fate: Fate, order: &str, customer: &str) -> bool {
        let may_be_taken_back = match customer {
            "" => !self.negative_customers.is_empty(),
            _ => {
                [customer, ""]
                    .iter()
                    .any(|own| self.negative_customers.contains(*own))
                    || self.negative_orders.contains(order)
            }
        };
        fate == Fate::Cancelled || (fate == Fate::Refunded && !may_be_taken_back)
    }
}

/// Empty without the column.
fn text_of(batch: &dyn Batch, row: usize, column: Option<usize>) -> String {
    column.map_or(String::new(), |column| {
        batch.cell(row, column).to_text().trim().to_owned()
    })
}

fn says_cancelled(status: &str) -> bool {
    let starts = |word: &str, stem: &str| {
        word.get(..stem.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(stem))
    };
    let mut words = status
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let is_qualifier = |word: &str| {
        QUALIFIERS
            .split(' ')
            .any(|other| word.eq_ignore_ascii_case(other))
    };
    let is_stem =
        |word: &str| word.len() > 3 && STEMS.split_whitespace().any(|stem| starts(word, stem));
    let first = words.find(|word| is_qualifier(word) || is_stem(word));
    status.eq_ignore_ascii_case("cancellation")
        || (first.is_some_and(|word| !is_qualifier(word))
            && !words.next().is_some_and(|next| starts(next, "request")))
}

impl SourceSpec {
    /// Whether its rows may be single orders, which refunds take back.
    pub(crate) fn holds_orders(&self) -> bool {
        self.fields.contains_key("ordered_at") || self.value.as_deref() == Some("kpi")
    }

    fn holds_sales(&self) -> bool {
        !self.keep_cancelled
            && (self.fields.contains_key("item_id") && self.event_time.is_some()
                || self.holds_orders()
                || self.fields.contains_key("converted_at"))
    }
}

impl Cancellations {
    pub fn bind(
        table: &Table,
        reader: &Reader,
        fields: &[BoundField],
        refunds: Option<&Refunds>,
    ) -> Option<Self> {
        let spec = Some(reader.spec).filter(|spec| spec.holds_sales())?;
        let columns = |fits: &dyn Fn(usize, Words) -> bool| -> Vec<usize> {
            (0..table.header.len())
                .filter(|&column| fits(column, table.words(column)))
                .collect()
        };
        let is_status = |column: usize, words: Words| {
            let is_named = ["status", "ステータス"]
                .iter()
                .any(|word| table.normal_header[column].contains(word));
            (is_named || (words.has_any(STATUS) && !words.has_any("ship shipping billing address")))
                && !words.has_any(OF_OTHERS)
        };
        let column_of = |name: &String| fields.iter().find(|field| field.name == *name)?.column;
        let value = spec.value.as_ref();
        let factors = value
            .and_then(|name| spec.fields[name].product_of.as_ref())
            .into_iter()
            .flatten();
        let mut statuses = columns(&is_status);
        statuses.retain(|&column| Some(column) != column_of(&"geo".into()));
        let marks =
            columns(&|_, words| words.has_any(CANCELLED) && words.is_within(WITH_CANCELLED));
        let is_reason = |column: usize, words: Words| {
            let is_named = words.has_any("reason")
                && words.is_within(WITH_REASON)
                && !words.is_within("order reason");
            is_named && table.sampled(column).any(|cell| cell.is_missing())
        };
        let reason = columns(&is_reason)
            .pop()
            .filter(|_| statuses.is_empty() && marks.is_empty());
        let own = Self {
            statuses,
            marks,
            reason,
            takes_refunded: spec.holds_orders() && refunds.is_none(),
            order: spec.key.as_ref().and_then(column_of),
            customer: column_of(&"customer_id".into()),
            signed: value
                .into_iter()
                .chain(factors)
                .filter_map(column_of)
                .collect(),
            whole_file: None,
        };
        let has_columns = own.columns().next().is_some();
        has_columns.then_some(own)
    }

    pub fn are_in_sample(&self, table: &Table) -> bool {
        let mut found = WholeFile::default();
        self.note(&*table.sample, table.sampled_rows(), &mut found);
        found
            .orders
            .iter()
            .any(|(order, (fate, customer))| found.sets_aside(*fate, order, customer))
    }

    /// The headers that it goes by.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.statuses
            .iter()
            .chain(&self.marks)
            .chain(&self.reason)
            .copied()
    }

    /// Those of `rows` that are set aside, or `None` if that depends on the whole file and it has
    /// not been read.
    ///
    /// A line without a status has its order's. A negative row takes back a sale, and so counts
    /// unless that sale does not.
    pub fn among(&self, batch: &dyn Batch, rows: &[usize]) -> Option<Vec<usize>> {
        let (mut seen, mut aside) = (Statuses::default(), Vec::new());
        for &row in rows {
            let fate = self.fate(batch, row, &mut seen);
            let lacks_status = || {
                !self.statuses.is_empty()
                    && self
                        .statuses
                        .iter()
                        .all(|&column| batch.cell(row, column) == Cell::Empty)
            };
            let is_aside = if fate != Fate::Stands && !self.is_negative(batch, row) {
                let (order, customer) = (
                    text_of(batch, row, self.order),
                    text_of(batch, row, self.customer),
                );
                fate == Fate::Cancelled
                    || self
                        .whole_file
                        .as_ref()?
                        .sets_aside(fate, &order, &customer)
            } else if self.order.is_some() && (fate != Fate::Stands || lacks_status()) {
                let (file, order) = (self.whole_file.as_ref()?, text_of(batch, row, self.order));
                let sale = file.orders.get(&order).filter(|_| !order.is_empty());
                sale.is_some_and(|(fate, customer)| file.sets_aside(*fate, &order, customer))
            } else {
                false
            };
            aside.extend(is_aside.then_some(row));
        }
        Some(aside)
    }

    pub fn read_whole_file(&mut self, table: &Table) -> Result<()> {
        let mut found = WholeFile::default();
        table.scan(|batch, rows| self.note(batch, rows, &mut found))?;
        self.whole_file = Some(found);
        Ok(())
    }

    fn note(&self, batch: &dyn Batch, rows: Range<usize>, found: &mut WholeFile) {
        let mut seen = Statuses::default();
        for row in rows {
            if self.is_negative(batch, row) {
                found.negative_orders.extend(
                    Some(text_of(batch, row, self.order)).filter(|order| !order.is_empty()),
                );
                found
                    .negative_customers
                    .insert(text_of(batch, row, self.customer));
            } else if let fate @ (Fate::Refunded | Fate::Cancelled) =
                self.fate(batch, row, &mut seen)
            {
                let known = found.orders.entry(text_of(batch, row, self.order));
                let known = known.or_insert_with(|| (fate, text_of(batch, row, self.customer)));
                known.0 = fate.max(known.0);
            }
        }
    }

    fn fate(&self, batch: &dyn Batch, row: usize, seen: &mut Statuses) -> Fate {
        let is_date = |text: &str| {
            text.len() > 5
                && !text.starts_with("0000")
                && text.starts_with(|c: char| c.is_ascii_digit())
        };
        let is_set = |cell: Cell| {
            flag::read(&cell)
                .unwrap_or_else(|| is_date(&cell.to_text()) || says_cancelled(&cell.to_text()))
        };
        let is_given = |cell: Cell| !cell.is_missing() && flag::read(&cell) != Some(false);
        if self
            .marks
            .iter()
            .any(|&column| is_set(batch.cell(row, column)))
            || self
                .reason
                .is_some_and(|column| is_given(batch.cell(row, column)))
        {
            return Fate::Cancelled;
        }
        let of_status = |&column: &usize| {
            let Cell::Text(status) = batch.cell(row, column) else {
                return Fate::Stands;
            };
            *seen.entry_ref(&*status).or_insert_with(|| match () {
                () if says_cancelled(&status) => Fate::Cancelled,
                () if self.takes_refunded
                    && REFUNDED
                        .split_whitespace()
                        .any(|word| word == plain(&status)) =>
                {
                    Fate::Refunded
                }
                () => Fate::Stands,
            })
        };
        self.statuses
            .iter()
            .map(of_status)
            .max()
            .unwrap_or(Fate::Stands)
    }

    fn is_negative(&self, batch: &dyn Batch, row: usize) -> bool {
        let readings = self
            .signed
            .iter()
            .flat_map(|&column| number::read(&batch.cell(row, column)).0.0);
        readings.flatten().any(|number| number.digits < 0)
    }
}
