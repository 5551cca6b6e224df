//! Linking again only the conversions that a change in the inputs can reach.
//!
//! Both the old and the new rows of those customers are linked, from a little before the earliest
//! change. Journeys that are cut short there come out alike both times, and so are left alone.

use marketkit_core::Revision;
use marketkit_core::change::{Change, Delta};
use marketkit_core::prelude::*;

use super::stage::Totals;
use super::survey::{Survey, TouchCounts};
use super::{Windows, milestone_fields, touch_fields, usable_touches};
use crate::conversions::{self, Conversion, Conversions};

const CUSTOMER: &str = "customer_id";
/// A sale with only a date takes touches up to a day later, and so does one before its window.
const MARGIN: i64 = 3 * calendar::DAY;

/// The customers whose links may have changed, and the time of the earliest cause.
struct Reach {
    customers: PlHashSet<Option<PlSmallStr>>,
    since: i64,
}

impl Reach {
    fn add(&mut self, customer: Option<&str>, time: Option<i64>) {
        self.customers.insert(customer.map(Into::into));
        self.since = self.since.min(time.unwrap_or(i64::MAX));
    }

    /// A refund can change the sale of a customer who has no new row.
    fn add_differences(&mut self, sides: &[Conversions; 2]) {
        let [before, after] = sides.each_ref().map(|own| PlHashSet::from_iter(own.all()));
        for changed in before.symmetric_difference(&after) {
            self.add(changed.customer.as_deref(), Some(changed.at));
        }
    }

    fn add_rows(&mut self, rows: LazyFrame, time: &str) -> Result<()> {
        let rows = frame::collect(rows.select([col(CUSTOMER), col(time)]))?;
        let customers = frame::texts(&rows, CUSTOMER)?.into_iter();
        for (customer, time) in customers.zip(frame::instants(&rows, time)?.iter()) {
            self.add(customer, time);
        }
        Ok(())
    }
}

impl Windows {
    /// `None` where a change reaches too many customers, or the way in which all are linked.
    pub(super) fn relink(
        &self,
        inputs: &Tables<LazyFrame>,
        changes: &Tables<Change>,
        old: Totals,
        context: &Context,
    ) -> Result<Option<Revision>> {
        let Delta { added, removed } = changes.get("input")?.rows;
        let touches = match removed.height() {
            0 => TouchCounts::of(added.lazy(), self.timezone)?.and(&old.survey.touches),
            _ => TouchCounts::of(inputs.get("input")?, self.timezone)?,
        };
        let Some((then, now)) = old.survey.touches.span.zip(touches.span) else {
            return Ok(None);
        };
        let (rows, change) = (
            self.typed(inputs.get("conversions")?)?,
            changes.get("conversions")?,
        );
        let mut reach = self.reach_of(changes)?;
        if let Some(is_near) = self.is_near_an_end(then, now) {
            reach.add_rows(rows.clone().filter(is_near), "converted_at")?;
        }
        let mut settled = entangled(rows, self.typed(change.touched()?)?)?;
        settled.append(&among(&reach.customers))?;
        let is_settled = frame::is_among(&settled)?;
        let Some([before, after]) =
            change.part(|rows| Ok(self.typed(rows)?.filter(is_settled.clone())))?
        else {
            return Ok(None);
        };
        let read = |rows: DataFrame| Conversions::read(rows.lazy(), self.timezone);
        let mut sides = [read(before)?, read(after)?];
        let counts = (old.survey.conversions).revised(&sides[0].counts, &sides[1].counts);
        let survey = Survey::new(self, counts, touches);

        reach.add_differences(&sides);
        let start = reach.since.saturating_sub(self.longest() + MARGIN);
        let is_reached =
            |own: &Conversion| own.at >= start && reach.customers.contains(&own.customer);
        for side in &mut sides {
            side.sales.retain(is_reached);
            side.unmatched_refunds.retain(is_reached);
        }
        let Some([old_tables, new_tables]) = self.tables_of(&sides, start, changes)? else {
            return Ok(None);
        };
        let before = self.link_part(old_tables, &sides[0], &old.survey, &old.lengths)?;
        let after = self.link_part(new_tables, &sides[1], &survey, &old.lengths)?;
        let totals = Totals {
            survey,
            lengths: old.lengths.revised(&before.1, &after.1),
            tally: old.tally.revised(&before.2, &after.2),
        };
        let ground = |own: &Totals| (own.survey.is_unsettled, self.longest_of(&own.lengths));
        if ground(&totals) != ground(&old) {
            return Ok(None);
        }
        Ok(Some(Revision {
            before: frame::collect(before.0)?,
            after: self.outcome(after.0, &totals, context)?,
            what: words::counted(sides[1].all().count(), "conversion"),
        }))
    }

    fn typed(&self, conversions: LazyFrame) -> Result<LazyFrame> {
        typed_fields(conversions, &conversions::fields(), self.timezone)
    }

    /// That of the rows which have come and gone.
    fn reach_of(&self, changes: &Tables<Change>) -> Result<Reach> {
        let mut reach = Reach {
            customers: PlHashSet::new(),
            since: i64::MAX,
        };
        let touched = |table| changes.get(table)?.touched();
        reach.add_rows(
            usable_touches(touched("input")?, self.timezone)?,
            "touched_at",
        )?;
        reach.add_rows(self.typed(touched("conversions")?)?, "converted_at")?;
        if let Some(change) = changes.optional("milestones") {
            let rows = typed_fields(change.touched()?, &milestone_fields(), self.timezone)?;
            reach.add_rows(rows, "reached_at")?;
        }
        Ok(reach)
    }

    /// Whether a conversion may be cut or late by one span of the touches, and not by the other.
    /// `None` for equal spans.
    fn is_near_an_end(&self, then: (i64, i64), now: (i64, i64)) -> Option<Expr> {
        let between = |then: i64, now: i64, after: i64| {
            let (from, to) = (lit(then.min(now)), lit(then.max(now) + after));
            let time = col("converted_at").to_physical();
            (then != now).then(|| time.is_between(from, to, ClosedInterval::Both))
        };
        let ends = [
            between(then.0, now.0, self.longest()),
            between(then.1, now.1, calendar::DAY),
        ];
        ends.into_iter().flatten().reduce(Expr::or)
    }

    /// The old and the new touches from `start` on, and milestones, of the customers in `sides`.
    fn tables_of(
        &self,
        sides: &[Conversions; 2],
        start: i64,
        changes: &Tables<Change>,
    ) -> Result<Option<[Tables<LazyFrame>; 2]>> {
        let sales = sides.iter().flat_map(|side| &side.sales);
        let customers = sales.map(|sale| &sale.customer).filter(|own| own.is_some());
        let is_linked = frame::is_among(&among(customers))?;
        let mut tables = [Tables::of([]), Tables::of([])];
        for (table, fields, time) in [
            ("input", touch_fields(), "touched_at"),
            ("milestones", milestone_fields(), "reached_at"),
        ] {
            let Some(change) = changes.optional(table) else {
                continue;
            };
            let pick = |rows| {
                let rows = typed_fields(rows, &fields, self.timezone)?;
                Ok(rows
                    .filter(calendar::is_from(col(time), start))
                    .filter(is_linked.clone()))
            };
            let Some(part) = change.part(pick)? else {
                return Ok(None);
            };
            for (tables, rows) in tables.iter_mut().zip(part) {
                tables.0.insert(table.into(), rows.lazy());
            }
        }
        Ok(Some(tables))
    }
}

fn among<'a>(customers: impl IntoIterator<Item = &'a Option<PlSmallStr>>) -> Column {
    frame::optional_text_column(CUSTOMER, customers.into_iter().map(Option::as_deref))
}

/// The customers among the conversions' `rows` who have a refund, or an id that a refund or one of
/// the `changed` rows has. What is settled for any other customer rests on their own rows alone.
fn entangled(rows: LazyFrame, changed: LazyFrame) -> Result<Column> {
    let named = [Conversions::refunds_in(rows.clone())?, changed];
    let named = frame::collect(concat(named, UnionArgs::default())?)?;
    let mut ids = named.column("conversion_id")?.clone();
    ids.append(named.column("refund_of")?)?;
    let alike = frame::with_values_of(rows, &ids.drop_nulls())?;
    let mut customers = named.column(CUSTOMER)?.clone();
    customers.append(frame::collect(alike.select([col(CUSTOMER)]))?.column(CUSTOMER)?)?;
    Ok(customers)
}

#[cfg(test)]
mod tests {
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus as Random;

    use super::*;
    use crate::Window;

    const HOUR: i64 = calendar::DAY / 24;
    const TABLES: [&str; 3] = ["input", "conversions", "milestones"];

    fn texts(name: &str, rows: usize, among: &[&str], random: &mut Random) -> Column {
        let text = |_| among.choose(random).filter(|text| !text.is_empty());
        frame::optional_text_column(name, (0..rows).map(text))
    }

    /// Rows of `table` in the `days`, on a grid of so many hours.
    fn rows(
        table: &str,
        count: usize,
        days: (i64, i64),
        grid: i64,
        random: &mut Random,
    ) -> DataFrame {
        let id = |random: &mut Random, of: u32, share: f64| {
            random
                .gen_bool(share)
                .then(|| random.gen_range(0..of).to_string())
        };
        let ids = |name, of, share, random: &mut Random| {
            frame::optional_text_column(name, (0..count).map(|_| id(random, of, share)))
        };
        let times = |name, grid: i64, random: &mut Random| {
            let time = |_| Some(random.gen_range(days.0 * 24..days.1 * 24) / grid * grid * HOUR);
            calendar::timestamps(name, (0..count).map(time).collect(), Tz::UTC)
        };
        let mut columns = vec![ids(CUSTOMER, 25, 0.95, random)];
        columns.extend(match table {
            "input" => vec![
                times("touched_at", 4, random),
                texts("channel", count, &["a", "a", "b", "B", "c", ""], random),
                texts("kind", count, &["click", "click", "view"], random),
            ],
            "milestones" => vec![times("reached_at", 1, random)],
            _ => {
                let value = |_| {
                    [-20, -5, 10, 20, 20, 20, 50, 50]
                        .choose(random)
                        .map(|own| *own as i64)
                };
                vec![
                    frame::integer_column("value", Vec::from_iter((0..count).map(value))),
                    times("converted_at", grid, random),
                    ids("conversion_id", 400, 0.8, random),
                    ids("refund_of", 400, 0.1, random),
                    texts(
                        "status",
                        count,
                        &["", "", "", "", "paid", "Void", "Refund", "refunded"],
                        random,
                    ),
                ]
            }
        });
        DataFrame::new_infer_height(columns).unwrap()
    }

    fn run(windows: &Windows, tables: &Tables<LazyFrame>) -> Result<Outcome> {
        let context = &Context::new(Tz::UTC);
        windows.run(
            &Pass::run_all(&windows.passes(), tables.clone(), context)?,
            context,
        )
    }

    /// Whether the change could be revised.
    fn revising_equals_running(seed: u64) -> bool {
        let random = &mut Random::seed_from_u64(seed);
        let view = Window {
            channel: None,
            kind: Some("view".into()),
            lookback: Span::days(random.gen_range(1..9)),
        };
        let mut windows =
            (Windows::new().lookback(Span::days(5)).window(view)).reuse_touches(random.r#gen());
        windows.same_day_touches = [None, Some(true), Some(false)][random.gen_range(0..3)];
        let grid = [1, 12, 24][random.gen_range(0..3)];
        let days = [(60, 62), (45, 61), (-3, 60)][random.gen_range(0..3)];
        let (mut old, mut new, mut changes) = (Tables::of([]), Tables::of([]), Tables::of([]));
        for (table, count) in TABLES.into_iter().zip([500, 80, 40]) {
            let [stay, added, removed] = [(count, (0, 60)), (4, days), (seed as usize % 3, days)]
                .map(|(count, days)| rows(table, count, days, grid, random));
            let change = Change {
                old: stay.vstack(&removed).unwrap().lazy(),
                rows: Delta { added, removed },
                max_rows: 1_000,
            };
            old.0.insert(table.into(), change.old.clone());
            new.0.insert(
                table.into(),
                stay.vstack(&change.rows.added).unwrap().lazy(),
            );
            changes.0.insert(table.into(), change);
        }
        // Some ids are on several days and customers, and some dates leave too much open.
        let Ok(earlier) = run(&windows, &old) else {
            return false;
        };
        let revised = windows.revise(
            &new,
            &changes,
            &earlier.memo.unwrap(),
            &Context::new(Tz::UTC),
        );
        let (revised, whole) = match (revised, run(&windows, &new)) {
            (Ok(Some(revised)), Ok(whole)) => (revised, whole),
            (Ok(None), _) | (Err(_), Err(_)) => return false,
            _ => panic!("seed {seed}: only one of the two failed"),
        };
        assert_eq!(revised.after.findings, whole.findings, "seed {seed}");
        assert_eq!(revised.after.memo, whole.memo, "seed {seed}");
        let [earlier, after, whole] = [earlier.tables, revised.after.tables, whole.tables]
            .map(|own| own.main.collect().unwrap());
        let (found, right) = (
            Delta::between(&revised.before, &after),
            Delta::between(&earlier, &whole),
        );
        let (found, right) = (found.unwrap(), right.unwrap());
        for (found, right) in [(found.added, right.added), (found.removed, right.removed)] {
            assert!(
                Delta::between(&found, &right).unwrap().is_empty(),
                "seed {seed}"
            );
        }
        true
    }

    #[test]
    fn a_revision_gives_the_links_and_findings_of_a_whole_run() {
        let seeds: u64 = std::env::var("HISTORIES").map_or(40, |count| count.parse().unwrap());
        let revised = (0..seeds).filter(|seed| revising_equals_running(*seed));
        assert!(revised.count() as u64 > seeds / 2);
    }
}
