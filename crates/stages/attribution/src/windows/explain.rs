//! Why each of a customer's touches is in or out of one conversion's window.

use marketkit_core::Section;
use marketkit_core::prelude::*;

use super::{Windows, touch_fields};
use crate::conversions::{Conversion, Conversions};

impl Windows {
    /// `links` are the rows of one conversion id, which several customers may have.
    pub(super) fn explain_conversion(
        &self,
        links: &DataFrame,
        touches: LazyFrame,
        conversions: &Conversions,
    ) -> Result<Vec<Section>> {
        let id = links
            .column("conversion_id")?
            .str()?
            .get(0)
            .unwrap_or_default();
        let mut sections = Vec::new();
        for (index, conversion) in conversions
            .all()
            .enumerate()
            .filter(|(_, conversion)| conversion.id == id)
        {
            let own = DataFrame::new_infer_height(vec![
                Column::new("customer_id".into(), [conversion.customer.as_deref()]),
                calendar::timestamps(
                    "converted_at",
                    [Some(conversion.at)].into_iter().collect(),
                    self.timezone,
                ),
                money::column("refunded", [Some(conversion.refunded)]),
                money::column("net_value", [Some(conversion.value)]),
                Column::new("counts".into(), [conversion.counts()]),
                links.column("window_is_cut")?.head(Some(1)),
            ])?;
            let is_sale = index < conversions.sales.len();
            sections.push(Section {
                title: format!(
                    "{} {id}",
                    if is_sale {
                        "the conversion"
                    } else {
                        "a refund whose sale is not in the data:"
                    }
                ),
                rows: own,
            });
            let Some(customer) = conversion.customer.as_deref().filter(|_| is_sale) else {
                continue;
            };
            let touches = typed_fields(touches.clone(), &touch_fields(), self.timezone)?
                .filter(col("customer_id").eq(lit(customer)));
            let touches = touches.filter(col("touched_at").is_not_null()).sort(
                ["touched_at", "channel", "campaign", "kind"],
                Default::default(),
            );
            let earlier = &conversions.sales[conversions
                .sales
                .partition_point(|sale| sale.customer < conversion.customer)
                ..index];
            let rows = self.judge(
                frame::collect(touches)?.drop("customer_id")?,
                conversion,
                earlier,
            )?;
            sections.push(Section {
                title: format!(
                    "each touch of {customer}, and whether it counts for this conversion"
                ),
                rows,
            });
        }
        Ok(sections)
    }

    fn judge(
        &self,
        touches: DataFrame,
        sale: &Conversion,
        earlier: &[Conversion],
    ) -> Result<DataFrame> {
        let texts = |name: &str| Ok::<_, Error>(touches.column(name)?.str()?.iter());
        let times = || Ok::<_, Error>(frame::instants(&touches, "touched_at")?.into_no_null_iter());
        let judge = |((channel, kind), at): ((Option<&str>, Option<&str>), i64)| {
            let Some(channel) = channel else {
                return (false, "it has no channel".into());
            };
            let length = self.length(self.window_of(channel, kind.unwrap_or_default()));
            match earlier
                .iter()
                .find(|other| !self.reuse_touches && self.until(other) >= at)
            {
                _ if at > self.until(sale) => (false, "it came after the conversion".into()),
                _ if at < sale.at - length.micros() => {
                    (false, format!("it is older than its window of {length}"))
                }
                Some(next) => (
                    false,
                    format!("touches are not reused, and {} came first", next.id),
                ),
                None => (true, format!("it is within its window of {length}")),
            }
        };
        let (counts, reasons): (Vec<bool>, Vec<String>) = texts("channel")?
            .zip(texts("kind")?)
            .zip(times()?)
            .map(judge)
            .unzip();
        let days = times()?
            .map(|at| ((sale.at - at) as f64 / calendar::DAY as f64 * 100.0).round() / 100.0);
        Ok(touches.hstack(&[
            frame::float_column("days_before", days),
            Column::new("counts".into(), counts),
            frame::text_column("why", reasons),
        ])?)
    }
}
