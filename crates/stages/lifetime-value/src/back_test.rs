//! The model of buying, fitted on an earlier period and compared with what followed.

use marketkit_core::prelude::*;

use crate::buying::{Buying, Patterns};
use crate::model::{MIN_REPEAT_BUYERS, repeat_buyers};
use crate::purchases::{History, Purchases};

/// Customers with this many repeat purchases or more are one group.
const MAX_REPEATS: usize = 7;
/// The days of the held-back period on which purchases so far are compared.
pub(crate) const POINTS: usize = 6;

/// The days after `cutoff` that are held back from the fit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Holdout {
    pub cutoff: i32,
    length: i32,
}

impl Holdout {
    /// The last `horizon` days up to `end`, or half of the data if that is less.
    pub fn new(first_purchase: i32, end: i32, horizon: i32) -> Option<Self> {
        let length = horizon.min((end - first_purchase + 1) / 2);
        (length >= 1).then_some(Self {
            cutoff: end - length,
            length,
        })
    }

    /// In days after the cut-off.
    fn points(self) -> [i32; POINTS] {
        std::array::from_fn(|point| self.length * (point as i32 + 1) / POINTS as i32)
    }

    /// A customer's purchase days after the cut-off, up to each point.
    pub fn actual(self, purchases: &Purchases, customer: usize) -> [u32; POINTS] {
        let later: Vec<i32> = purchases
            .purchase_days(customer)
            .filter(|&day| day > self.cutoff)
            .collect();
        self.points()
            .map(|days| later.partition_point(|&day| day <= self.cutoff + days) as u32)
    }
}

#[derive(Clone, Copy, Default)]
struct Group {
    customers: f64,
    actual: f64,
    predicted: f64,
}

pub(crate) struct BackTest {
    pub cutoff: i32,
    /// By repeat purchases up to the cut-off.
    groups: [Group; MAX_REPEATS + 1],
    /// Days after the cut-off, and all customers' purchases up to each.
    course: [(i32, Group); POINTS],
}

impl BackTest {
    /// From each customer's history at the cut-off, and their [actual](Holdout::actual) purchases
    /// since.
    pub fn run(
        holdout: Holdout,
        histories: &[Option<History>],
        actual: &[[u32; POINTS]],
    ) -> Option<Self> {
        if repeat_buyers(histories) < MIN_REPEAT_BUYERS {
            return None;
        }
        let buying = Buying::fit(&Patterns::new(histories), false)?;
        let days = holdout.points();
        let mut test = Self {
            cutoff: holdout.cutoff,
            groups: Default::default(),
            course: days.map(|days| (days, Group::default())),
        };
        let mut outlooks: PlHashMap<(u32, u32), [f64; POINTS]> = PlHashMap::new();
        for (own, actual) in histories.iter().zip(actual) {
            let Some(own) = own else { continue };
            let outlook = outlooks.entry((own.repeats, own.age)).or_insert_with(|| {
                days.map(|days| buying.at_least(own.repeats, own.age, days.into()).sum())
            });
            let alive = buying.p_alive(own.repeats, own.last, own.age);
            let add = |group: &mut Group, point: usize| {
                group.customers += 1.0;
                group.actual += f64::from(actual[point]);
                group.predicted += alive * outlook[point];
            };
            test.course
                .iter_mut()
                .enumerate()
                .for_each(|(point, (_, group))| add(group, point));
            add(
                &mut test.groups[MAX_REPEATS.min(own.repeats as usize)],
                POINTS - 1,
            );
        }
        Some(test)
    }

    /// Purchase days: those that came, and those predicted.
    pub fn totals(&self) -> (f64, f64) {
        (
            self.course[POINTS - 1].1.actual,
            self.course[POINTS - 1].1.predicted,
        )
    }

    fn filled(&self) -> impl Iterator<Item = (usize, &Group)> {
        self.groups
            .iter()
            .enumerate()
            .filter(|(_, group)| group.customers > 0.0)
    }

    pub fn table(test: Option<&Self>) -> Result<DataFrame> {
        let groups = || test.into_iter().flat_map(Self::filled);
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column(
                "repeat_purchases",
                groups().map(|(repeats, _)| repeats as i64),
            ),
            frame::integer_column(
                "customers",
                groups().map(|(_, group)| group.customers as i64),
            ),
            frame::integer_column("actual", groups().map(|(_, group)| group.actual as i64)),
            frame::float_column("predicted", groups().map(|(_, group)| group.predicted)),
        ])?)
    }

    pub fn exhibits(&self) -> Result<Vec<Exhibit>> {
        let cutoff = calendar::format_day(self.cutoff);
        // A short holdout has several points on one day, which a chart would add up.
        let mut course = [&[(0, Group::default())], &self.course[..]].concat();
        course.dedup_by_key(|point| point.0);
        let rows = DataFrame::new_infer_height(vec![
            frame::day_column(
                "holdout_day",
                course.iter().map(|(days, _)| self.cutoff + days),
            ),
            frame::float_column("actual", course.iter().map(|(_, group)| group.actual)),
            frame::float_column("predicted", course.iter().map(|(_, group)| group.predicted)),
        ])?;
        let caption = format!(
            "Purchase days so far of those who were customers on {cutoff}. The model saw nothing later."
        );
        let course = Chart::new(Kind::Line, "Purchases in the holdout period", caption)
            .plot("holdout_day", ["actual", "predicted"])
            .column("holdout_day", "Day", Format::Text)
            .column("actual", "Actual", Format::Integer)
            .column("predicted", "Predicted", Format::Integer)
            .about_method()
            .draw(rows)?;

        let name = |repeats: usize| {
            words::counted(repeats, "repeat purchase")
                + if repeats == MAX_REPEATS {
                    " or more"
                } else {
                    ""
                }
        };
        let groups = || self.filled().map(|(_, group)| group);
        let rows = DataFrame::new_infer_height(vec![
            frame::text_column(
                "earlier_purchases",
                self.filled().map(|(repeats, _)| name(repeats)),
            ),
            frame::float_column(
                "actual",
                groups().map(|group| group.actual / group.customers),
            ),
            frame::float_column(
                "predicted",
                groups().map(|group| group.predicted / group.customers),
            ),
            frame::integer_column("customers", groups().map(|group| group.customers as i64)),
        ])?;
        let caption = format!(
            "Purchase days for each customer after {cutoff}, by how often they had come back until then."
        );
        let calibration = Chart::new(Kind::Bar, "Holdout purchases by earlier purchases", caption)
            .plot("earlier_purchases", ["actual", "predicted"])
            .details(["customers"])
            .column("actual", "Actual", Format::Ratio)
            .column("predicted", "Predicted", Format::Ratio)
            .column("customers", "Customers", Format::Integer)
            .about_method()
            .draw(rows)?;
        Ok(vec![course, calibration])
    }
}
