//! Cut points: fitted on one set of customers, applied to any.

use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::activity;

/// Each measure with the column of its score.
const MEASURES: [(&str, &str); 3] = [
    ("recency_days", "r_score"),
    ("frequency", "f_score"),
    ("monetary", "m_score"),
];

/// Where each measure passes from one score to the next. It serialises with serde.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CutPoints {
    bins: u32,
    /// In the order of [`MEASURES`].
    scales: [Scale; 3],
    /// The usual days between two purchases. Without it, that of the customers being scored holds.
    usual_gap: Option<f64>,
}

/// `scores[i]` goes to values above `cuts[i - 1]`, up to and including `cuts[i]`. Days and counts
/// are in millionths too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Scale {
    cuts: Vec<Money>,
    scores: Vec<i64>,
}

impl CutPoints {
    /// Fits on the customers in `measures` who made a purchase; `None` if nobody did.
    pub(crate) fn fit(measures: &DataFrame, bins: u32) -> Result<Option<Self>> {
        let sorted = |measure| {
            let mut values = Vec::with_capacity(measures.height());
            of_buyers(measures, measure, |value| values.extend(value))?;
            values.par_sort_unstable();
            Ok::<_, marketkit_core::Error>(values)
        };
        let frequencies =
            sorted("frequency").map(|all| Some((*all.last()?, Scale::fit(&all, bins))))?;
        let Some((max_purchases, mut frequency)) = frequencies else {
            return Ok(None);
        };
        let mut recency = Scale::fit(&sorted("recency_days")?, bins);
        if recency.scores.len() > 1 {
            recency
                .scores
                .iter_mut()
                .for_each(|score| *score = i64::from(bins) + 1 - *score);
        }
        // One-time buyers score 1 even where all fitted customers are alike, here and on later
        // data.
        if frequency.cuts.is_empty() {
            let repeat_score = if max_purchases == money::UNIT {
                bins.into()
            } else {
                frequency.scores[0].max(2)
            };
            frequency = Scale {
                cuts: vec![Money(money::UNIT)],
                scores: vec![1, repeat_score],
            };
        }
        let scales = [recency, frequency, Scale::fit(&sorted("monetary")?, bins)];
        Ok(Some(Self {
            bins,
            scales,
            usual_gap: Some(activity::usual_gap(measures)?),
        }))
    }

    pub(crate) fn usual_gap(&self, measures: &DataFrame) -> Result<f64> {
        self.usual_gap
            .map_or_else(|| activity::usual_gap(measures), Ok)
    }

    /// The highest score.
    pub fn bins(&self) -> u32 {
        self.bins
    }

    pub(crate) fn table_schema() -> Schema {
        frame::schema([
            ("measure", DataType::String),
            ("score", DataType::Int64),
            ("above", money::DATA_TYPE),
            ("up_to", money::DATA_TYPE),
            ("bins", DataType::Int64),
        ])
    }

    /// A row per measure and score: a value gets the score if it is `above` one bound and `up_to`
    /// the other. A null bound is open.
    pub fn table(&self) -> Result<DataFrame> {
        let bands: Vec<Band> = self.bands().collect();
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("measure", bands.iter().map(|band| band.measure)),
            frame::integer_column("score", bands.iter().map(|band| band.score)),
            money::column("above", bands.iter().map(|band| band.above)),
            money::column("up_to", bands.iter().map(|band| band.up_to)),
            Column::new("bins".into(), vec![i64::from(self.bins); bands.len()]),
        ])?)
    }

    pub(crate) fn bands(&self) -> impl Iterator<Item = Band> {
        MEASURES
            .iter()
            .zip(&self.scales)
            .flat_map(|(&(measure, _), scale)| {
                scale
                    .scores
                    .iter()
                    .enumerate()
                    .map(move |(index, &score)| Band {
                        measure,
                        score,
                        above: index
                            .checked_sub(1)
                            .and_then(|below| scale.cuts.get(below))
                            .map(|cut| cut.0),
                        up_to: scale.cuts.get(index).map(|cut| cut.0),
                    })
            })
    }
}

pub(crate) struct Band {
    pub measure: &'static str,
    pub score: i64,
    pub above: Option<i128>,
    pub up_to: Option<i128>,
}

/// Adds the scores to `measures`. They are null for a customer without a purchase.
pub(crate) fn add_scores(measures: DataFrame, cut_points: Option<&CutPoints>) -> Result<DataFrame> {
    let (span, gap) = span_and_gap(&measures, cut_points)?;
    score_some(measures, cut_points, span, gap)
}

/// What scores need of all customers together, besides the cut points.
pub(crate) fn span_and_gap(
    measures: &DataFrame,
    cut_points: Option<&CutPoints>,
) -> Result<(f64, f64)> {
    Ok((
        activity::span(measures)?,
        cut_points.map_or(Ok(1.0), |own| own.usual_gap(measures))?,
    ))
}

/// [`add_scores`] for any part of the customers.
pub(crate) fn score_some(
    mut measures: DataFrame,
    cut_points: Option<&CutPoints>,
    span: f64,
    gap: f64,
) -> Result<DataFrame> {
    for (index, (measure, name)) in MEASURES.into_iter().enumerate() {
        let mut scores = PrimitiveChunkedBuilder::<Int64Type>::new(name.into(), measures.height());
        let score = |value: Option<i128>| cut_points?.scales[index].score(value?);
        of_buyers(&measures, measure, |value| {
            scores.append_option(score(value))
        })?;
        measures.with_column(scores.finish().into_column())?;
    }
    let [activity, is_new] =
        activity::columns(&measures, span, gap, cut_points.map_or(2, CutPoints::bins))?;
    let tenure = measures.drop_in_place("tenure_days")?;
    Ok(measures.hstack(&[tenure, activity, is_new])?)
}

/// Gives `take` each customer's `measure` in millionths, or `None` for one without a purchase.
fn of_buyers(
    measures: &DataFrame,
    measure: &str,
    mut take: impl FnMut(Option<i128>),
) -> Result<()> {
    let (values, recency) = (
        measures.column(measure)?.rechunk(),
        measures.column("recency_days")?.is_not_null(),
    );
    let is_buyer = recency.rechunk();
    let is_buyer = is_buyer.downcast_as_array().values().iter();
    if let Some(whole) = values.try_i64() {
        let whole = whole.downcast_as_array().values().iter();
        whole
            .zip(is_buyer)
            .for_each(|(&value, is_buyer)| take(is_buyer.then(|| i128::from(value) * money::UNIT)));
    } else {
        let amounts = money::millionths(&values)?;
        for (&value, is_buyer) in amounts.downcast_as_array().values().iter().zip(is_buyer) {
            take(is_buyer.then_some(value));
        }
    }
    Ok(())
}

impl Scale {
    /// Cuts from the low end, each time aiming at an equal share of the customers who are left. A
    /// heavy tie thus fills one bin and the others share the rest, where plain quantiles would skip
    /// scores.
    fn fit(sorted: &[i128], bins: u32) -> Self {
        let bins = bins as usize;
        // After each distinct value, how many customers are at or below it.
        let ends: Vec<usize> = (1..=sorted.len())
            .filter(|&end| sorted.get(end) != sorted.get(end - 1))
            .collect();
        let used = bins.min(ends.len());
        let (mut cuts, mut first, mut taken) = (Vec::new(), 0, 0);
        for bins_left in (2..=used).rev() {
            let miss =
                |&index: &usize| ((ends[index] - taken) * bins_left).abs_diff(sorted.len() - taken);
            let chosen = (first..=ends.len() - bins_left)
                .min_by_key(miss)
                .unwrap_or(first);
            (first, taken) = (chosen + 1, ends[chosen]);
            cuts.push(Money(sorted[taken - 1]));
        }
        // Too few distinct values for every score are spread over the whole scale.
        let spread = |index: usize| match used {
            1 => bins.div_ceil(2),
            _ => 1 + (index * (bins - 1) + (used - 1) / 2) / (used - 1),
        };
        Self {
            cuts,
            scores: (0..used).map(|index| spread(index) as i64).collect(),
        }
    }

    fn score(&self, value: i128) -> Option<i64> {
        self.scores
            .get(self.cuts.partition_point(|cut| cut.0 < value))
            .copied()
    }
}
