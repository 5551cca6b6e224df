//! Sequences of channels, each with how often it did and did not end in a conversion.

mod exported;
mod journeys;
mod stages;
mod text;

use marketkit_core::codes::Coder;
use marketkit_core::prelude::*;
use rayon::prelude::*;

pub use stages::{CountedPaths, Journeys};

use crate::links::distinct;
use crate::{Links, UNATTRIBUTED};

/// What the data-driven models learn from.
#[derive(Clone, Debug)]
pub struct Paths {
    /// In order.
    pub(crate) channels: Vec<String>,
    /// Distinct and in order. One without touches holds the unattributed conversions.
    pub(crate) paths: Vec<Path>,
    /// For each channel, the times of its first and last touch, where those are known.
    spans: Vec<(i64, i64)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Path {
    pub channels: Vec<u32>,
    pub all: Outcomes,
    /// Those of `all` that ended in the last part of the period.
    pub later: Outcomes,
    pub value: Money,
}

/// Counts in millionths, since some exports have fractions of conversions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outcomes {
    pub conversions: Money,
    pub non_conversions: Money,
}

impl Outcomes {
    /// Conversions, then non-conversions.
    pub fn to_f64(self) -> [f64; 2] {
        [self.conversions.to_f64(), self.non_conversions.to_f64()]
    }

    pub fn journeys(self) -> Money {
        self.conversions + self.non_conversions
    }
}

impl std::ops::AddAssign for Outcomes {
    fn add_assign(&mut self, other: Self) {
        self.conversions += other.conversions;
        self.non_conversions += other.non_conversions;
    }
}

/// The memory that a path of usual length takes, with what is worked out from it.
pub(crate) const BYTES_PER_ROW: u32 = 300;

const COUNTS: [&str; 4] = [
    "conversions",
    "non_conversions",
    "later_conversions",
    "later_non_conversions",
];

pub(crate) fn fields() -> Vec<Field> {
    let counts = COUNTS.map(|name| Field {
        required: name == COUNTS[0],
        ..Field::new(name, FieldType::Number)
    });
    [
        Field::new("path", FieldType::Text),
        Field::new("value", FieldType::Money).optional(),
    ]
    .into_iter()
    .chain(counts)
    .collect()
}

impl Paths {
    /// From rows of `path` (such as `Search > Email`), `conversions` and optionally `value` and
    /// `non_conversions`. Unset, the `separator` is the one way in which the paths write `>` or an
    /// arrow.
    pub fn read(rows: impl IntoFrame, separator: Option<&str>) -> Result<Self> {
        Ok(Self::exported(rows.into_plan(), separator)?.0)
    }

    /// As other tools write them, and whether a row of totals was left out.
    fn exported(rows: LazyFrame, separator: Option<&str>) -> Result<(Self, bool)> {
        let rows = typed_fields(rows, &fields(), Tz::UTC)?.collect()?;
        let format = exported::PathFormat::of(rows.column("path")?.str()?, separator)?;
        let (coder, mut paths) = Self::parse(&rows, |path, coder| format.channels(path, coder))?;
        let total = exported::total_row(&paths).map(|row| paths.swap_remove(row));
        Ok((Self::new(coder, paths), total.is_some()))
    }

    fn parse(
        rows: &DataFrame,
        channels: impl Fn(&str, &mut Coder) -> Result<Vec<u32>>,
    ) -> Result<(Coder, Vec<Path>)> {
        let texts = rows.column("path")?.str()?;
        let numbers = |name: &str| {
            let numbers = money::millionths(rows.column(name)?)?;
            Ok::<Vec<Money>, Error>(
                numbers
                    .iter()
                    .map(|number| Money(number.unwrap_or(0)))
                    .collect(),
            )
        };
        let counts = COUNTS
            .into_iter()
            .map(numbers)
            .collect::<Result<Vec<_>>>()?;
        let values = numbers("value")?;
        let mut coder = Coder::default();
        let mut paths = Vec::with_capacity(rows.height());
        for (row, path) in texts.iter().map(Option::unwrap_or_default).enumerate() {
            if let Some(negative) = counts.iter().position(|counts| counts[row].0 < 0) {
                let cause = format!(
                    "the path {} has a negative number of {}",
                    words::quoted(path),
                    COUNTS[negative]
                );
                return Err(Error::failed(cause).fix("subtract refunds from the path's own row"));
            }
            let outcomes = |first: usize| Outcomes {
                conversions: counts[first][row],
                non_conversions: counts[first + 1][row],
            };
            let channels = channels(path, &mut coder)?;
            paths.push(Path {
                channels,
                all: outcomes(0),
                later: outcomes(2),
                value: values[row],
            });
        }
        Ok((coder, paths))
    }

    /// From a table as [`Paths::table`] gives it.
    pub(crate) fn stored(table: LazyFrame) -> Result<Self> {
        let rows = typed_fields(table, &fields(), Tz::UTC)?.collect()?;
        let (coder, paths) = Self::parse(&rows, |path, coder| {
            Ok(text::split(path, text::SEPARATOR)
                .map(|name| coder.code(Some(&name)))
                .collect())
        })?;
        Ok(Self::new(coder, paths))
    }

    fn new(coder: Coder, mut paths: Vec<Path>) -> Self {
        let (channels, places) = coder.sorted();
        paths
            .iter_mut()
            .flat_map(|path| &mut path.channels)
            .for_each(|channel| *channel = places[*channel as usize]);
        paths.par_sort_unstable_by(|a, b| a.channels.cmp(&b.channels));
        paths.dedup_by(|path, first| {
            let is_same = path.channels == first.channels;
            if is_same {
                first.all += path.all;
                first.later += path.later;
                first.value += path.value;
            }
            is_same
        });
        Self {
            channels,
            paths,
            spans: Vec::new(),
        }
    }

    /// The paths that have a touch and were taken.
    pub(crate) fn taken(&self) -> impl Iterator<Item = &Path> + Clone {
        self.paths
            .iter()
            .filter(|path| !path.channels.is_empty() && path.all.journeys().0 > 0)
    }

    pub(crate) fn outcomes(&self) -> Outcomes {
        let mut all = Outcomes::default();
        self.taken().for_each(|path| all += path.all);
        all
    }

    /// `path`, `value`, `conversions`, `non_conversions`, and the two counts of the later journeys
    /// alone.
    pub fn table(&self) -> Result<DataFrame> {
        let label = |path: &Path| {
            text::join(
                path.channels
                    .iter()
                    .map(|&code| self.channels[code as usize].as_str()),
            )
        };
        let column = |name: &str, number: fn(&Path) -> Money| {
            money::column(name, self.paths.iter().map(|path| Some(number(path).0)))
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("path", self.paths.iter().map(label)),
            column("value", |path| path.value),
            column(COUNTS[0], |path| path.all.conversions),
            column(COUNTS[1], |path| path.all.non_conversions),
            column(COUNTS[2], |path| path.later.conversions),
            column(COUNTS[3], |path| path.later.non_conversions),
        ])?)
    }

    /// The converting paths for the models to credit. The conversions of one path are one, with an
    /// id such as `path-7`.
    pub fn links(&self, timezone: Tz) -> Result<Links> {
        let converting = self
            .paths
            .iter()
            .filter(|path| path.all.conversions.0 > 0 || path.value.0 != 0);
        let touches = converting.zip(1..).flat_map(|(path, number)| {
            (usize::from(!path.channels.is_empty())..=path.channels.len())
                .map(move |position| (path, number, position))
        });
        let channel = |(path, _, position): (&Path, u64, usize)| {
            position.checked_sub(1).map_or(UNATTRIBUTED, |index| {
                &self.channels[path.channels[index] as usize]
            })
        };
        let rows = DataFrame::new_infer_height(vec![
            frame::text_column(
                "conversion_id",
                touches
                    .clone()
                    .map(|(_, number, _)| format!("path-{number}")),
            ),
            money::column(
                "conversion_count",
                touches
                    .clone()
                    .map(|(path, ..)| Some(path.all.conversions.0)),
            ),
            money::column(
                "conversion_value",
                touches.clone().map(|(path, ..)| Some(path.value.0)),
            ),
            frame::integer_column(
                "position",
                touches.clone().map(|(.., position)| position as i64),
            ),
            frame::text_column("channel", touches.map(channel)),
        ])?;
        Links::read(rows, timezone)
    }

    /// For each channel: the `journeys` that it is in, how many of them `converted`, their
    /// `conversion_rate`, and its `first_touch_at` and `last_touch_at`.
    pub fn reach(&self, timezone: Tz) -> Result<DataFrame> {
        let mut reach = vec![Outcomes::default(); self.channels.len()];
        for path in self.taken() {
            distinct(&path.channels)
                .into_iter()
                .for_each(|channel| reach[channel as usize] += path.all);
        }
        let times = |name: &str, end: fn(&(i64, i64)) -> i64| {
            calendar::timestamps(
                name,
                (0..reach.len())
                    .map(|channel| self.spans.get(channel).map(end))
                    .collect(),
                timezone,
            )
        };
        // Without the journeys that failed, every rate would be 100%.
        let has_rates = self.outcomes().non_conversions.0 > 0;
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", &self.channels),
            money::column("journeys", reach.iter().map(|own| Some(own.journeys().0))),
            money::column("converted", reach.iter().map(|own| Some(own.conversions.0))),
            frame::float_column(
                "conversion_rate",
                reach.iter().map(|own| {
                    own.conversions
                        .share_of(own.journeys())
                        .filter(|_| has_rates)
                }),
            ),
            times("first_touch_at", |span| span.0),
            times("last_touch_at", |span| span.1),
        ])?)
    }
}
