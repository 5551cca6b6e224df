//! From a model's weights to exact shares of each conversion, and their totals by channel.

use std::collections::BTreeMap;

use marketkit_core::Section;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::Links;
use crate::links::{BYTES_PER_ROW, Worth};
use crate::rules::built_in_names;

/// Shares of a conversion are exact too, so that their sums do not depend on the order of adding.
const SHARE_SCALE: usize = 12;
pub(crate) const SHARE_UNIT: i128 = 1_000_000_000_000;
const SHARE_TYPE: DataType = DataType::Decimal(38, SHARE_SCALE);
const COPIED: [&str; 7] = [
    "conversion_id",
    "customer_id",
    "converted_at",
    "position",
    "touched_at",
    "channel",
    "campaign",
];

/// The tables that every stage which gives credit has as parameters.
pub(crate) const LINKS_TABLE: TableParameter =
    TableParameter::input("input", "The table that the stage `windows` writes.");
pub(crate) const PATHS_TABLE: TableParameter = TableParameter::input(
    "paths",
    "The table that the stage `journeys` or `paths` writes.",
);
pub(crate) const TOTALS_TABLE: TableParameter = TableParameter::output(
    "totals",
    "A table to write the totals to: `model`, `channel`, `conversions` and `value`.",
);

/// Fills in the weights, which start at zero, of one conversion's touches.
pub(crate) type Weigh = Arc<dyn Fn(&Links, usize, &mut [f64]) + Send + Sync>;

/// Conversions in [`SHARE_UNIT`]s, and value in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Share {
    pub conversions: i128,
    pub value: i128,
}

impl Share {
    pub fn of(worth: &Worth) -> Self {
        Self {
            conversions: worth.count * (SHARE_UNIT / money::UNIT),
            value: worth.value,
        }
    }
}

impl std::ops::AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        self.conversions += other.conversions;
        self.value += other.value;
    }
}

/// What one model credits to each touch and each channel.
#[derive(Clone)]
pub struct Credit {
    model: String,
    links: Links,
    weights: Weights,
    pub(crate) totals: Totals,
}

/// By channel.
pub(crate) type Totals = BTreeMap<String, Share>;

impl std::fmt::Debug for Credit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Credit")
            .field("model", &self.model)
            .field("totals", &self.totals)
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Weights {
    of_conversions: Weigh,
    /// Where they differ.
    of_value: Option<Weigh>,
}

#[derive(Default)]
struct Scratch {
    weights: Vec<f64>,
    /// `None` for a touch without credit.
    shares: Vec<Option<Share>>,
}

impl Scratch {
    fn split(&mut self, links: &Links, weights: &Weights, conversion: usize) {
        let whole = Share::of(&links.conversions[conversion]);
        self.shares.clear();
        if links.rows_of(conversion).len() == 1 {
            return self.shares.push(Some(whole));
        }
        self.weigh(links, &weights.of_conversions, conversion);
        if weights.of_value.is_none()
            && self.weights.iter().filter(|&&weight| weight > 0.0).count() == 1
        {
            return self.shares.extend(
                self.weights
                    .iter()
                    .map(|&weight| (weight > 0.0).then_some(whole)),
            );
        }
        self.shares.extend(
            money::split(whole.conversions, &self.weights).map(|conversions| {
                Some(Share {
                    conversions,
                    value: 0,
                })
            }),
        );
        weights
            .of_value
            .iter()
            .for_each(|of_value| self.weigh(links, of_value, conversion));
        for ((share, value), &weight) in self
            .shares
            .iter_mut()
            .zip(money::split(whole.value, &self.weights))
            .zip(&self.weights)
        {
            // A conversion that was refunded in full keeps its rows, which show where its credit
            // was.
            let has_credit = |share: &Share| {
                *share != Share::default() || (weight > 0.0 && whole == Share::default())
            };
            *share = share
                .map(|share| Share { value, ..share })
                .filter(has_credit);
        }
    }

    fn weigh(&mut self, links: &Links, weigh: &Weigh, conversion: usize) {
        self.weights.clear();
        self.weights.resize(links.rows_of(conversion).len(), 0.0);
        weigh(links, conversion, &mut self.weights);
        if !self.weights.iter().any(|&weight| weight > 0.0) {
            self.weights.fill(1.0);
        }
    }
}

impl Credit {
    pub(crate) fn new(
        model: &str,
        links: &Links,
        of_conversions: Weigh,
        of_value: Option<Weigh>,
    ) -> Self {
        let weights = Weights {
            of_conversions,
            of_value,
        };
        let none = || vec![Share::default(); links.channels.names.len()];
        let add = |(mut totals, mut scratch): (Vec<Share>, Scratch), conversion: usize| {
            scratch.split(links, &weights, conversion);
            for (share, &channel) in scratch
                .shares
                .iter()
                .zip(&links.channels.codes[links.rows_of(conversion)])
            {
                totals[channel as usize] += share.unwrap_or_default();
            }
            (totals, scratch)
        };
        let parts = (0..links.conversions.len())
            .into_par_iter()
            .with_min_len(10_000)
            .fold(|| (none(), Scratch::default()), add);
        let totals = parts
            .map(|(totals, _)| totals)
            .reduce(none, |mut all, part| {
                all.iter_mut()
                    .zip(part)
                    .for_each(|(all, part)| *all += part);
                all
            });
        Self {
            model: model.into(),
            links: links.clone(),
            weights,
            totals: links.channels.names.iter().cloned().zip(totals).collect(),
        }
    }

    /// `model`, `channel`, `conversions` and `value`.
    pub fn by_channel(&self) -> Result<DataFrame> {
        by_channel([(&self.model, &self.totals)])
    }

    /// A row for each touch with credit: `model`, `conversion_id`, `customer_id`, `converted_at`,
    /// `position`, `touched_at`, `channel`, `campaign`, `conversions` and `value`. It is worked out
    /// batch by batch.
    pub fn by_touch(&self) -> Result<LazyFrame> {
        by_touch(std::slice::from_ref(self), self.links.timezone)
    }
}

/// [`Credit::by_touch`] for several `credits` of the same links. The rows of one touch stand together,
/// so that the store writes its ids and times once.
fn by_touch(credits: &[Credit], timezone: Tz) -> Result<LazyFrame> {
    let schema = Arc::new(touch_schema(timezone));
    let Some(Credit { links, .. }) = credits.first() else {
        return Ok(DataFrame::empty_with_schema(&schema).lazy());
    };
    // Polars' batches have a fixed length. With several slots for each link, one of them gives few
    // enough rows.
    let copied = links.table().select(COPIED)?;
    let each = (4 * credits.len()).min(IdxSize::MAX as usize / copied.height().max(1));
    let slots = DataFrame::empty_with_height(each * copied.height());
    let models = frame::text_column("model", credits.iter().map(|credit| &credit.model));
    let (links, weights) = (
        links.clone(),
        Vec::from_iter(credits.iter().map(|own| own.weights.clone())),
    );
    let names = Vec::from_iter(schema.iter_names().cloned());
    let expand = move |slots: DataFrame| {
        let numbers = slots.column("slot")?.idx()?;
        let start = numbers.into_no_null_iter().next().unwrap_or(0) as usize;
        let (first, end) = (start.div_ceil(each), (start + numbers.len()).div_ceil(each));
        let mut batch = copied.slice(first as i64, end - first);
        let [mut places, mut of_models] = [const { Vec::<IdxSize>::new() }; 2];
        let (mut conversions, mut values) = (Vec::new(), Vec::new());
        let mut scratches = Vec::from_iter(weights.iter().map(|_| Scratch::default()));
        let (mut next, mut own) = (links.conversion_of(first), 0..0);
        for (row, place) in (first..end).zip(0..) {
            if !own.contains(&row) {
                (scratches.iter_mut().zip(&weights))
                    .for_each(|(scratch, weights)| scratch.split(&links, weights, next));
                (own, next) = (links.rows_of(next), next + 1);
            }
            for (scratch, model) in scratches.iter().zip(0..) {
                if let Some(share) = scratch.shares[row - own.start] {
                    places.push(place);
                    of_models.push(model);
                    conversions.push(share.conversions);
                    values.push(share.value);
                }
            }
        }
        let own = [
            models.take_slice(&of_models)?,
            share_column(conversions),
            money::filled_column("value", values),
        ];
        let copied = batch
            .rechunk_mut()
            .take(&IdxCa::from_vec("".into(), places))?;
        Ok(copied.hstack(&own)?.select(names.iter().cloned())?)
    };
    let slots = slots.lazy().with_row_index("slot", None);
    Ok(frame::map_batches(slots, Some(schema), expand))
}

fn share_column(shares: Vec<i128>) -> Column {
    Int128Chunked::from_vec("conversions".into(), shares)
        .into_decimal_unchecked(38, SHARE_SCALE)
        .into_column()
}

fn touch_schema(timezone: Tz) -> Schema {
    let (text, time) = (
        |name| (name, DataType::String),
        |name| (name, calendar::timestamp_type(timezone)),
    );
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

pub(crate) fn by_channel<'a, M: AsRef<str>>(
    models: impl IntoIterator<Item = (M, &'a Totals)>,
) -> Result<DataFrame> {
    let models: Vec<(M, &Totals)> = models.into_iter().collect();
    let rows = || {
        models.iter().flat_map(|(model, totals)| {
            totals
                .iter()
                .map(move |(channel, share)| (model, channel, share))
        })
    };
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("model", rows().map(|(model, ..)| model)),
        frame::text_column("channel", rows().map(|(_, channel, _)| channel)),
        share_column(rows().map(|(.., share)| share.conversions).collect()),
        money::column("value", rows().map(|(.., share)| Some(share.value))),
    ])?)
}

const BY_TOUCH: &str = "#credit";
const TOTALS: &str = "#credit totals";
/// In [`TOTALS`], where it tells a channel without credit from one that is gone.
const LINK_COUNT: &str = "links";

/// A pass over the links in `input` that needs only one conversion at a time.
pub(crate) fn by_conversion<'a>(
    work: impl Fn(Links, &Tables<LazyFrame>) -> Result<Tables<LazyFrame>> + 'a,
) -> Pass<'a> {
    let scope = Scope::Key(vec!["customer_id".into(), "conversion_id".into()]);
    Pass::new(scope, move |tables, context| {
        work(Links::read(tables.get("input")?, context.timezone)?, tables)
    })
    .over("input", BYTES_PER_ROW)
}

/// Such a `pass`, if it gives [`pass_tables`], as one that redoes only the conversions that changed.
pub(crate) fn kept(pass: Pass<'_>) -> Pass<'_> {
    (pass.kept()).adding_up(TOTALS, &["conversions", "value", LINK_COUNT])
}

/// What a pass leaves of some conversions' `credits`, for [`gathered`].
pub(crate) fn pass_tables(credits: &[Credit], timezone: Tz) -> Result<Tables<LazyFrame>> {
    let mut totals = by_channel(credits.iter().map(|credit| (&credit.model, &credit.totals)))?;
    let counts = credits.iter().flat_map(|credit| {
        let channels = &credit.links.channels;
        let mut counts = vec![0; channels.names.len()];
        (channels.codes.iter()).for_each(|&channel| counts[channel as usize] += 1);
        counts
    });
    totals.with_column(frame::integer_column(
        LINK_COUNT,
        counts.collect::<Vec<i64>>(),
    ))?;
    Ok(Tables::of([
        (BY_TOUCH, by_touch(credits, timezone)?),
        (TOTALS, totals.lazy()),
    ]))
}

/// The rows by touch, and each model's totals.
pub(crate) fn gathered(
    tables: &Tables<LazyFrame>,
) -> Result<(LazyFrame, PlIndexMap<String, Totals>)> {
    let mut all: PlIndexMap<String, Totals> = PlIndexMap::default();
    let rows = frame::collect(tables.get(TOTALS)?)?;
    let (models, channels) = (
        frame::texts(&rows, "model")?,
        frame::texts(&rows, "channel")?,
    );
    let sums = |name| Ok::<_, Error>(rows.column(name)?.decimal()?.physical().into_no_null_iter());
    let shares = sums("conversions")?.zip(sums("value")?);
    let names = models
        .into_iter()
        .flatten()
        .zip(channels.into_iter().flatten());
    for ((model, channel), (conversions, value)) in names.zip(shares) {
        let totals = all.entry(model.into()).or_default();
        *totals.entry(channel.into()).or_default() += Share { conversions, value };
    }
    Ok((tables.get(BY_TOUCH)?, all))
}

/// One conversion's credit, with a row for each touch and a column for each model.
pub(crate) fn explain(column: &str, rows: &DataFrame) -> Result<Vec<Section>> {
    if column != "conversion_id" {
        return Ok(Vec::new());
    }
    let mut models: PlIndexSet<&str> = rows.column("model")?.str()?.iter().flatten().collect();
    let usual = built_in_names();
    let place = |model: &str| {
        usual
            .iter()
            .position(|own| own == model)
            .unwrap_or(usual.len())
    };
    models.sort_by(|a, b| (place(a), a).cmp(&(place(b), b)));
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
        let rows = touches
            .sort(["customer_id", "position"], Default::default())
            .collect()?
            .drop("customer_id")?;
        Ok::<_, Error>(Section {
            title: title.into(),
            rows,
        })
    };
    Ok(vec![
        side_by_side(
            "conversions",
            4,
            "each touch's share of the conversion under each model, rounded",
        )?,
        side_by_side(
            "value",
            2,
            "each touch's share of the value under each model, rounded",
        )?,
    ])
}
