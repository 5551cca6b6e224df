//! The stage `recommend`. The model learns from all customers at once, and their lists can then be
//! made in shards.

use marketkit_core::prelude::*;

use crate::interactions::{self, Interactions};
use crate::model::{ABOUT, ItemModel, WEIGHTS};
use crate::{Recommender, catalogue, findings};

const PERSONAL: &str = "#personal";
const SIMILAR: &str = "#similar";
const POPULAR: &str = "#popular";
const METRICS: &str = "#metrics";
/// A [`note`].
const FINDINGS: &str = "#findings";
/// The numbers that the model learns from, and with those a customer's list.
const BYTES_TO_FIT: u32 = 70;
const BYTES_TO_RANK: u32 = 130;

impl StageConfig for Recommender {
    const NAME: &'static str = "recommend";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"input = "item_interactions"
top = 5
blocked = ["POSTAGE"]
similar = "similar_items"
popular = "popular_items"
metrics = "recommendation_metrics""#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "`customer_id`, `item_id`, `occurred_at`, and optionally a `weight` up to 1 and `is_purchase`.",
        ),
        TableParameter::optional(
            "items",
            "A table with `item_id`, and optionally `name`, `category` and `is_offered`. What it does not list is not offered.",
        ),
        TableParameter::output(
            "similar",
            "A table to write each item's list to: `for_item_id`, `rank`, `item_id`, `score` and `reason`.",
        ),
        TableParameter::output(
            "popular",
            "A table to write the list for newcomers to: `rank` and `item_id`.",
        ),
        TableParameter::output(
            "metrics",
            "A table to write `name` and `value` to: `hit_rate`, `popularity_hit_rate`, `tested_customers` and `uses_popularity`.",
        ),
    ];
}

impl Stage for Recommender {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![
            Input::of("input", interactions::fields()).holding(BYTES_TO_RANK),
            Input::of("items", catalogue::fields()),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let fit = |tables: &Tables<LazyFrame>, context: &Context| {
            let (mut made, model) = self.fitted(tables, context, false)?;
            made.0.extend(model.into_tables()?.0);
            Ok(made)
        };
        let rank = |tables: &Tables<LazyFrame>, context: &Context| {
            let some = Interactions::new(tables.get("input")?, context.timezone)?;
            let lists = self
                .with_items(tables)
                .lists(&ItemModel::read(tables)?, &some, 0)?;
            Ok(Tables::of([(PERSONAL, lists.personal)]))
        };
        let rank = Pass::new(Scope::key("customer_id"), rank).over("input", BYTES_TO_RANK);
        [
            Pass::new(Scope::Global, fit).with("input", BYTES_TO_FIT),
            rank.with(ABOUT, 0).with(WEIGHTS, 12),
        ]
        .map(|pass| pass.with("items", 150).only_to_split())
        .into()
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let made = match inputs.optional(PERSONAL) {
            Some(_) => inputs,
            None => &self.fitted(inputs, context, true)?.0,
        };
        Ok(Outcome::new(made.get(PERSONAL)?, made.note(FINDINGS)?)
            .with_side("similar", made.get(SIMILAR)?)
            .with_side("popular", made.get(POPULAR)?)
            .with_side("metrics", made.get(METRICS)?))
    }
}

impl Recommender {
    fn with_items(&self, tables: &Tables<LazyFrame>) -> Self {
        (tables.optional("items").into_iter()).fold(self.clone(), Self::items)
    }

    /// The stage's tables, of which the customers' lists only if it `ranks`, and the model.
    fn fitted(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
        ranks: bool,
    ) -> Result<(Tables<LazyFrame>, ItemModel)> {
        let (recommender, input) = (self.with_items(tables), tables.get("input")?);
        let all = Interactions::new(input.clone(), context.timezone)?;
        let model = recommender.fit(&all)?;
        let ranked = match ranks {
            true => &all,
            false => &Interactions::new(input.clone().limit(0), context.timezone)?,
        };
        let lists = recommender.apply(&model, ranked)?;
        let mut findings = findings::describe(self, &lists, &all)?;
        let left_out = frame::count(input)? as usize - all.events.len();
        findings.drop_rows(left_out, "no customer, item or time, or a weight of 0");
        let mut made = Tables::of([
            (SIMILAR, lists.similar),
            (POPULAR, lists.popular),
            (METRICS, findings::metrics(lists.trial)?.lazy()),
            (FINDINGS, note(&findings)?),
        ]);
        made.0
            .extend(ranks.then(|| (PERSONAL.into(), lists.personal)));
        Ok((made, model))
    }
}
