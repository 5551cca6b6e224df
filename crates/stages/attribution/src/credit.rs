//! From a model's weights to exact shares of each conversion, and their totals by channel.

use std::collections::BTreeMap;

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, Section, Tz, calendar, frame, money};
use rayon::prelude::*;

use crate::Links;
use crate::links::ChannelSets;

/// Shares of a conversion are exact too, so that their sums do not depend on the order of adding.
const SHARE_SCALE: usize = 12;
pub(crate) const SHARE_UNIT: i128 = 1_000_000_000_000;
const SHARE_TYPE: DataType = DataType::Decimal(38, SHARE_SCALE);
const COPIED: [&str; 7] =
    ["conversion_id", "customer_id", "converted_at", "position", "touched_at", "channel", "campaign"];

/// Fills in the weights, which start at zero, of one conversion's touches.
pub(crate) type Weigh = Arc<dyn Fn(&Links, usize, &mut [f64]) + Send + Sync>;

/// Conversions in [`SHARE_UNIT`]s, and value in millionths.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Share {
    pub conversions: i128,
    pub value: i128,
}

impl std::ops::AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        (self.conversions, self.value) = (self.conversions + other.conversions, self.value + other.value);
    }
}

/// What one model credits to each touch and each channel.
#[derive(Clone)]
pub struct Credit {
    model: String,
    links: Links,
    weigh: Weigh,
    pub(crate) totals: BTreeMap<String, Share>,
}

#[derive(Default)]
struct Scratch {
    weights: Vec<f64>,
    /// `None` for a touch without weight.
    shares: Vec<Option<Share>>,
}

impl Scratch {
    fn split(&mut self, links: &Links, weigh: &Weigh, conversion: usize) {
        let worth = &links.conversions[conversion];
        let whole = Share { conversions: worth.count * (SHARE_UNIT / money::UNIT), value: worth.value };
        self.shares.clear();
        if links.rows_of(conversion).len() == 1 {
            return self.shares.push(Some(whole));
        }
        self.weights.clear();
        self.weights.resize(links.rows_of(conversion).len(), 0.0);
        weigh(links, conversion, &mut self.weights);
        if !self.weights.iter().any(|&weight| weight > 0.0) {
            self.weights.fill(1.0);
        }
        let parts = money::split(whole.conversions, &self.weights).zip(money::split(whole.value, &self.weights));
        let share = |((conversions, value), &weight): ((i128, i128), &f64)| {
            Some(Share { conversions, value })
                .filter(|share| *share != Share::default() || (weight > 0.0 && whole == Share::default()))
        };
        self.shares.extend(parts.zip(&self.weights).map(share));
    }
}

impl Credit {
    pub(crate) fn new(model: &str, links: &Links, weigh: Weigh) -> Self {
        let none = || vec![Share::default(); links.channels.names.len()];
        let add = |(mut totals, mut scratch): (Vec<Share>, Scratch), conversion: usize| {
            scratch.split(links, &weigh, conversion);
            for (share, &channel) in scratch.shares.iter().zip(&links.channels.codes[links.rows_of(conversion)]) {
                totals[channel as usize] += share.unwrap_or_default();
            }
            (totals, scratch)
        };
        let parts = (0..links.conversions.len())
            .into_par_iter()
            .with_min_len(10_000)
            .fold(|| (none(), Scratch::default()), add);
        let totals = parts.map(|(totals, _)| totals).reduce(none, |mut all, part| {
            all.iter_mut().zip(part).for_each(|(all, part)| *all += part);
            all
        });
        Self {
            model: model.into(),
            links: links.clone(),
            weigh,
            totals: links.channels.names.iter().cloned().zip(totals).collect(),
        }
    }

    /// For a model that sees only which channels a conversion had. `shares` follows the channels of each set, and
    /// a channel's share is split evenly among its touches.
    pub(crate) fn of_sets(model: &str, links: &Links, sets: ChannelSets, shares: Vec<Vec<f64>>) -> Self {
        let weigh = move |links: &Links, conversion: usize, weights: &mut [f64]| {
            let set = sets.of_conversion[conversion];
            let (Some(channels), true) =
                (sets.sets.get(set).map(|set| &set.channels), links.conversions[conversion].has_touches)
            else {
                return;
            };
            let places = links.channels.codes[links.rows_of(conversion)]
                .iter()
                .map(|channel| channels.partition_point(|other| other < channel));
            let mut touches = vec![0.0; channels.len()];
            places.clone().for_each(|place| touches[place] += 1.0);
            weights.iter_mut().zip(places).for_each(|(weight, place)| *weight = shares[set][place] / touches[place]);
        };
        Self::new(model, links, Arc::new(weigh))
    }

    /// `model`, `channel`, `conversions` and `value`.
    pub fn by_channel(&self) -> Result<DataFrame> {
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("model", self.totals.keys().map(|_| &self.model)),
            frame::text_column("channel", self.totals.keys()),
            share_column(self.totals.values().map(|share| Some(share.conversions)).collect()),
            money::column("value", self.totals.values().map(|share| Some(share.value))),
        ])?)
    }

    /// A row for each touch with credit: `model`, `conversion_id`, `customer_id`, `converted_at`, `position`,
    /// `touched_at`, `channel`, `campaign`, `conversions` and `value`. It is worked out batch by batch.
    pub fn by_touch(&self) -> Result<LazyFrame> {
        let (links, weigh) = (self.links.clone(), Arc::clone(&self.weigh));
        let shares_at = move |rows: Column| {
            let (mut scratch, mut conversion, mut own) = (Scratch::default(), 0, 0..0);
            let share_at = |row: IdxSize| {
                let row = row as usize;
                if !own.contains(&row) {
                    conversion = if row == own.end && row > 0 { conversion + 1 } else { links.conversion_of(row) };
                    own = links.rows_of(conversion);
                    scratch.split(&links, &weigh, conversion);
                }
                scratch.shares[row - own.start]
            };
            let shares: Vec<Option<Share>> = rows.idx()?.into_no_null_iter().map(share_at).collect();
            let columns = [
                share_column(shares.iter().map(|share| share.map(|share| share.conversions)).collect()),
                money::column("value", shares.iter().map(|share| Some(share.unwrap_or_default().value))),
            ];
            Ok(StructChunked::from_columns(rows.name().clone(), rows.len(), &columns)?.into_column())
        };
        let shares = col("_row").map(shares_at, |_, row| {
            let fields =
                vec![Field::new("conversions".into(), SHARE_TYPE), Field::new("value".into(), money::DATA_TYPE)];
            Ok(Field::new(row.name().clone(), DataType::Struct(fields)))
        });
        let rows = self.links.table().select(COPIED)?.lazy().with_row_index("_row", None);
        let rows = rows.with_columns([shares, lit(self.model.as_str()).alias("model")]).unnest(cols(["_row"]), None);
        let names: Vec<Expr> = touch_schema(self.links.timezone).iter_names().map(|name| frame::named(name)).collect();
        Ok(rows.filter(col("conversions").is_not_null()).select(names))
    }
}

fn share_column(shares: Int128Chunked) -> Column {
    shares.with_name("conversions".into()).into_decimal_unchecked(38, SHARE_SCALE).into_column()
}

pub(crate) fn touch_schema(timezone: Tz) -> Schema {
    let (text, time) = (|name| (name, DataType::String), |name| (name, calendar::timestamp_type(timezone)));
    frame::schema([
        text("model"),
        text("conversion_id"),
        text("customer_id"),
        time("converted_at"),
        ("position", DataType::Int64),
        time("touched_at"),
        text("channel"),
        text("campaign"),
        ("conversions", SHARE_TYPE),
        ("value", money::DATA_TYPE),
    ])
}

pub(crate) fn channel_schema() -> Schema {
    frame::schema([
        ("model", DataType::String),
        ("channel", DataType::String),
        ("conversions", SHARE_TYPE),
        ("value", money::DATA_TYPE),
    ])
}

/// The rows by touch and by channel of several models.
pub(crate) fn tables(credits: &[Credit], timezone: Tz) -> Result<(LazyFrame, LazyFrame)> {
    let stack = |schema: Schema, rows: &dyn Fn(&Credit) -> Result<LazyFrame>| {
        let plans = [Ok(DataFrame::empty_with_schema(&schema).lazy())].into_iter().chain(credits.iter().map(rows));
        Ok::<_, Error>(concat(plans.collect::<Result<Vec<_>>>()?, UnionArgs::default())?)
    };
    Ok((
        stack(touch_schema(timezone), &Credit::by_touch)?,
        stack(channel_schema(), &|credit| Ok(credit.by_channel()?.lazy()))?,
    ))
}

/// One conversion's credit, with a row for each touch and a column for each model.
pub(crate) fn explain(column: &str, rows: &DataFrame) -> Result<Vec<Section>> {
    if column != "conversion_id" {
        return Ok(Vec::new());
    }
    let models: PlIndexSet<&str> = rows.column("model")?.str()?.iter().flatten().collect();
    let side_by_side = |measure: &str, decimals: u32, title: &str| {
        let of = |model: &&str| {
            col(measure)
                .filter(col("model").eq(lit(*model)))
                .sum()
                .cast(DataType::Float64)
                .round(decimals, RoundMode::HalfAwayFromZero)
                .alias(*model)
        };
        let touches = rows
            .clone()
            .lazy()
            .group_by([col("customer_id"), col("position"), col("channel")])
            .agg(models.iter().map(of).collect::<Vec<_>>());
        let rows = touches.sort(["customer_id", "position"], Default::default()).collect()?.drop("customer_id")?;
        Ok::<_, Error>(Section { title: title.into(), rows })
    };
    Ok(vec![
        side_by_side("conversions", 4, "each touch's share of the conversion under each model, rounded")?,
        side_by_side("value", 2, "each touch's share of the value under each model, rounded")?,
    ])
}
