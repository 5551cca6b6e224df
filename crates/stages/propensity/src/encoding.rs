//! Columns as they come, to numbers. All that is learnt here is learnt from the training rows.

use marketkit_core::codes::{Coded, for_distinct};
use marketkit_core::prelude::*;
use marketkit_numeric::statistics;

const MAX_LEVELS: usize = 30;
const MIN_LEVEL_ROWS: usize = 5;
const BINS: usize = 10;

pub(crate) struct Feature {
    pub name: String,
    pub values: Values,
}

pub(crate) enum Values {
    /// NaN where missing.
    Numbers(Vec<f64>),
    /// In lower case, and empty where missing.
    Texts(Coded),
}

pub(crate) fn is_number(dtype: &DataType) -> bool {
    dtype.is_numeric() || dtype.is_bool()
}

impl Feature {
    pub fn read(column: &Column) -> Result<Self> {
        let values = if is_number(column.dtype()) {
            numbers_of(column)?
        } else {
            texts_of(column)?
        };
        Ok(Self {
            name: column.name().to_string(),
            values,
        })
    }

    /// Such as `job is student`.
    pub fn label(&self, row: usize) -> String {
        format!("{} is {}", self.name, self.value(row))
    }

    /// Such as `student`.
    pub fn value(&self, row: usize) -> String {
        match &self.values {
            // An integer prints several times as fast.
            Values::Numbers(numbers) if numbers[row] == f64::from(numbers[row] as i32) => {
                words::thousands(numbers[row] as i32)
            }
            Values::Numbers(numbers) if numbers[row].fract() == 0.0 => {
                words::thousands(numbers[row])
            }
            Values::Numbers(numbers) if !numbers[row].is_nan() => words::figure(numbers[row]),
            Values::Texts(texts) if !texts.name(row).is_empty() => {
                texts.name(row).chars().take(40).collect()
            }
            _ => "missing".into(),
        }
    }

    /// A number that sorts as the value does.
    pub fn order(&self, row: usize) -> f64 {
        match &self.values {
            Values::Numbers(numbers) => numbers[row],
            Values::Texts(texts) => texts.codes[row].into(),
        }
    }

    /// For each of `rows`, its category or its tenth of the numbers. The missing are a group too.
    pub fn groups(&self, rows: &[usize]) -> Vec<usize> {
        let Values::Numbers(numbers) = &self.values else {
            return Encoding::fit(self, rows)
                .apply(self, rows)
                .into_iter()
                .map(|level| level as usize)
                .collect();
        };
        let known = sorted_known(numbers, rows);
        let edges: Vec<f64> = (1..BINS)
            .filter_map(|bin| known.get(bin * known.len() / BINS).copied())
            .collect();
        // A value that fills whole tenths, such as 0, is a group of its own.
        let group = |value: f64| match edges.partition_point(|&edge| edge < value) {
            _ if value.is_nan() => 2 * BINS,
            below => 2 * below + usize::from(edges.get(below) == Some(&value)),
        };
        rows.iter().map(|&row| group(numbers[row])).collect()
    }
}

fn numbers_of(column: &Column) -> Result<Values> {
    // Adding zero turns -0 into 0.
    let number = |value: Option<f64>| {
        value
            .filter(|value| value.is_finite())
            .map_or(f64::NAN, |value| value + 0.0)
    };
    Ok(Values::Numbers(
        column
            .cast(&DataType::Float64)?
            .f64()?
            .iter()
            .map(number)
            .collect(),
    ))
}

fn texts_of(column: &Column) -> Result<Values> {
    let texts = column.cast(&DataType::String)?;
    let plain = for_distinct(texts.str()?, |texts| {
        let plain = texts.iter().map(|text| Some(text?.trim().to_lowercase()));
        Ok(frame::optional_text_column("", plain))
    })?;
    Ok(Values::Texts(Coded::new(plain.str()?)))
}

fn sorted_known(numbers: &[f64], rows: &[usize]) -> Vec<f64> {
    let mut known: Vec<f64> = rows
        .iter()
        .map(|&row| numbers[row])
        .filter(|value| !value.is_nan())
        .collect();
    known.sort_unstable_by(f64::total_cmp);
    known
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Encoding {
    /// Held between `low` and `high`, in logarithms if it has a long tail, then centred and scaled.
    Number {
        low: f64,
        high: f64,
        is_logged: bool,
        mean: f64,
        deviation: f64,
    },
    /// The commonest first. They are numbered from 1, and 0 is any other.
    Category(Vec<String>),
}

impl Encoding {
    pub fn fit(feature: &Feature, training: &[usize]) -> Self {
        match &feature.values {
            Values::Numbers(numbers) => Self::of_numbers(&sorted_known(numbers, training)),
            Values::Texts(texts) => {
                let mut counts = vec![0; texts.names.len()];
                training
                    .iter()
                    .for_each(|&row| counts[texts.codes[row] as usize] += 1);
                let mut common: Vec<usize> = (0..counts.len())
                    .filter(|&code| counts[code] >= MIN_LEVEL_ROWS)
                    .collect();
                common.sort_by_key(|&code| std::cmp::Reverse(counts[code]));
                Self::Category(
                    common
                        .into_iter()
                        .take(MAX_LEVELS)
                        .map(|code| texts.names[code].clone())
                        .collect(),
                )
            }
        }
    }

    fn of_numbers(sorted: &[f64]) -> Self {
        let ends = |cut: usize| {
            sorted
                .get(cut)
                .map_or((0.0, 0.0), |low| (*low, sorted[sorted.len() - 1 - cut]))
        };
        // Cutting must not flatten a flag that is seldom set.
        let (low, high) = Some(ends(sorted.len() / 200))
            .filter(|(low, high)| low < high)
            .unwrap_or(ends(0));
        let moments = |is_logged: bool| {
            let values = || {
                sorted
                    .iter()
                    .map(|&value| clipped(value, low, high, is_logged))
            };
            let mean = statistics::mean(values());
            let moment =
                |power: i32| statistics::mean(values().map(|value| (value - mean).powi(power)));
            (mean, moment(2).sqrt(), moment(3))
        };
        let (_, deviation, third) = moments(false);
        let is_logged = !third.is_finite() || third > 1.5 * deviation.powi(3);
        let (mean, deviation, _) = moments(is_logged);
        Self::Number {
            low,
            high,
            is_logged,
            mean,
            deviation: if deviation > 1e-12 { deviation } else { 1.0 },
        }
    }

    /// `column` as the kind of values that this was fitted on.
    pub fn read(&self, column: &Column) -> Result<Feature> {
        let values = match self {
            Self::Category(_) => texts_of(column)?,
            Self::Number { .. }
                if is_number(column.dtype()) || column.null_count() == column.len() =>
            {
                numbers_of(column)?
            }
            Self::Number { .. } => {
                return Err(Error::failed(format!(
                    "`{}` held numbers when the model was fitted, and now holds text",
                    column.name()
                ))
                .fix("correct the cells that are not numbers, or fit the model again"));
            }
        };
        Ok(Feature {
            name: column.name().to_string(),
            values,
        })
    }

    /// A scaled number (NaN if missing) or a level's number, for each of `rows`.
    pub fn apply(&self, feature: &Feature, rows: &[usize]) -> Vec<f64> {
        match (self, &feature.values) {
            (
                &Self::Number {
                    low,
                    high,
                    is_logged,
                    mean,
                    deviation,
                },
                Values::Numbers(numbers),
            ) => rows
                .iter()
                .map(|&row| (clipped(numbers[row], low, high, is_logged) - mean) / deviation)
                .collect(),
            (Self::Category(levels), Values::Texts(texts)) => {
                let numbered = levels.iter().zip(1..);
                let known: PlHashMap<u32, u32> = numbered
                    .filter_map(|(level, number)| {
                        Some((texts.names.binary_search(level).ok()? as u32, number))
                    })
                    .collect();
                rows.iter()
                    .map(|&row| known.get(&texts.codes[row]).copied().unwrap_or(0).into())
                    .collect()
            }
            _ => vec![f64::NAN; rows.len()],
        }
    }

    /// The same with a missing number as 0, which is the mean.
    pub fn filled(&self, feature: &Feature, rows: &[usize]) -> Vec<f64> {
        self.apply(feature, rows)
            .into_iter()
            .map(|value| if value.is_nan() { 0.0 } else { value })
            .collect()
    }

    /// For a category, how many numbers its levels have.
    pub fn levels(&self) -> Option<usize> {
        match self {
            Self::Number { .. } => None,
            Self::Category(levels) => Some(levels.len() + 1),
        }
    }
}

fn clipped(value: f64, low: f64, high: f64, is_logged: bool) -> f64 {
    let value = value.clamp(low, high);
    if is_logged {
        value.abs().ln_1p().copysign(value)
    } else {
        value
    }
}
