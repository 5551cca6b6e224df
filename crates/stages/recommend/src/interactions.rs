//! Who has touched which item, as a sparse matrix.

use marketkit_core::codes::Coder;
use marketkit_core::prelude::*;
use rayon::prelude::*;

/// Views, carts and purchases, with customers and items as numbers.
#[derive(Clone, Debug)]
pub struct Interactions {
    pub(crate) customers: Vec<String>,
    pub(crate) items: Vec<String>,
    /// By customer, item and day.
    pub(crate) events: Vec<Event>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub customer: u32,
    pub item: u32,
    pub day: i32,
    weight: f32,
    pub is_purchase: bool,
}

/// All that one customer has done with one item.
#[derive(Clone, Copy)]
pub(crate) struct Interest {
    pub item: u32,
    /// Of the strongest event.
    pub weight: f32,
    pub last_day: i32,
    pub is_bought: bool,
}

/// Lists of uneven length, end to end.
pub(crate) struct Lists<T> {
    starts: Vec<usize>,
    values: Vec<T>,
}

impl<T> Lists<T> {
    /// From each value with its list, in order of the lists.
    pub fn new(count: usize, values: impl Iterator<Item = (u32, T)>) -> Self {
        let mut starts = vec![0; count + 1];
        let values = values
            .inspect(|(list, _)| starts[*list as usize + 1] += 1)
            .map(|(_, value)| value)
            .collect();
        (0..count).for_each(|list| starts[list + 1] += starts[list]);
        Self { starts, values }
    }

    pub fn of(&self, list: usize) -> &[T] {
        &self.values[self.starts[list]..self.starts[list + 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[T]> {
        (0..self.starts.len() - 1).map(|list| self.of(list))
    }
}

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("item_id", FieldType::Id),
        Field::new("occurred_at", FieldType::Timestamp),
        Field::new("weight", FieldType::Float).optional(),
        Field::new("is_purchase", FieldType::Flag).optional(),
    ]
}

impl Interactions {
    /// From `customer_id`, `item_id`, `occurred_at`, and optionally a `weight` up to 1 and
    /// `is_purchase`. Without those, each row is a purchase. Rows that lack one of the first three,
    /// or a positive weight, are left out.
    pub fn new(rows: impl IntoFrame, timezone: Tz) -> Result<Self> {
        let filled = [
            col("occurred_at").dt().date(),
            col("weight").fill_null(lit(1.0)),
            col("is_purchase").fill_null(lit(true)),
        ];
        let rows = typed_fields(rows.into_plan(), &fields(), timezone)?
            .with_columns(filled)
            .drop_nulls(None);
        let state = (Coder::default(), Coder::default(), Vec::new());
        let (customers, items, mut events) =
            frame::fold_batches(rows, false, state, |(customers, items, events), batch| {
                let ids = batch
                    .column("customer_id")?
                    .str()?
                    .iter()
                    .zip(batch.column("item_id")?.str()?.iter());
                let days = batch
                    .column("occurred_at")?
                    .date()?
                    .physical()
                    .into_no_null_iter();
                let kinds = batch
                    .column("weight")?
                    .f64()?
                    .into_no_null_iter()
                    .zip(batch.column("is_purchase")?.bool()?.iter());
                for (((customer, item), day), (weight, is_purchase)) in
                    ids.zip(days).zip(kinds).filter(|(_, kind)| kind.0 > 0.0)
                {
                    let (weight, is_purchase) = (weight.min(1.0) as f32, is_purchase == Some(true));
                    events.push(Event {
                        customer: customers.code(customer),
                        item: items.code(item),
                        day,
                        weight,
                        is_purchase,
                    });
                }
                Ok(())
            })?;
        let ((customers, customer_places), (items, item_places)) =
            (customers.sorted(), items.sorted());
        for event in &mut events {
            (event.customer, event.item) = (
                customer_places[event.customer as usize],
                item_places[event.item as usize],
            );
        }
        events.par_sort_unstable_by_key(|event| (event.customer, event.item, event.day));
        events.shrink_to_fit();
        Ok(Self {
            customers,
            items,
            events,
        })
    }

    /// Each customer's interests from the days before `end`, by item.
    pub(crate) fn before(&self, end: i32) -> Lists<Interest> {
        self.interests(end, Some)
    }

    /// Each customer's interests in `items`, which are in order, by their places there.
    pub(crate) fn among(&self, items: &[String]) -> Lists<Interest> {
        let places: Vec<_> = self
            .items
            .iter()
            .map(|id| items.binary_search(id).ok())
            .collect();
        self.interests(i32::MAX, |item| {
            places[item as usize].map(|place| place as u32)
        })
    }

    fn interests(&self, end: i32, number: impl Fn(u32) -> Option<u32>) -> Lists<Interest> {
        let interest = |same: &[Event]| {
            let known = &same[..same.partition_point(|event| event.day < end)];
            let last = known.last()?;
            let weight = known.iter().map(|event| event.weight).fold(0.0, f32::max);
            let is_bought = known.iter().any(|event| event.is_purchase);
            Some((
                last.customer,
                Interest {
                    item: number(last.item)?,
                    weight,
                    last_day: last.day,
                    is_bought,
                },
            ))
        };
        let pairs = self
            .events
            .chunk_by(|a, b| (a.customer, a.item) == (b.customer, b.item));
        Lists::new(self.customers.len(), pairs.filter_map(interest))
    }
}
