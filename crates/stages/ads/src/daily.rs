//! Each campaign's figures day by day, from the rows that cover one day.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::codes::Coder;
use marketkit_core::prelude::*;
use rayon::prelude::*;

/// Platforms leave out a campaign's days without spend. After its last row, this many of them are
/// filled in.
const TRAILING_DAYS: i32 = 28;
const NAMES: [&str; 3] = ["platform", "account", "campaign"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Metric {
    Spend,
    Clicks,
    Conversions,
    Revenue,
}

impl Metric {
    const ALL: [Self; 4] = [Self::Spend, Self::Clicks, Self::Conversions, Self::Revenue];

    pub fn name(self) -> &'static str {
        ["spend", "clicks", "conversions", "revenue"][self as usize]
    }
}

/// A campaign's platform, account and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Name(pub [Option<String>; 3]);

impl Name {
    pub fn fields() -> Vec<Field> {
        NAMES
            .map(|name| Field {
                required: name == "campaign",
                ..Field::new(name, FieldType::Text)
            })
            .into()
    }

    /// Of each row of a table with [`Name::fields`].
    pub fn read(rows: &DataFrame) -> Result<Vec<Self>> {
        let columns = NAMES
            .iter()
            .map(|name| frame::texts(rows, name))
            .collect::<Result<Vec<_>>>()?;
        Ok((0..rows.height())
            .map(|row| Self([0, 1, 2].map(|part| columns[part][row].map(str::to_owned))))
            .collect())
    }

    pub fn columns<'a>(names: impl Iterator<Item = &'a Self> + Clone) -> Vec<Column> {
        (0..NAMES.len())
            .map(|part| {
                frame::optional_text_column(
                    NAMES[part],
                    names.clone().map(|name| name.0[part].as_ref()),
                )
            })
            .collect()
    }

    pub fn platform(&self) -> Option<&str> {
        self.0[0].as_deref()
    }

    pub fn campaign(&self) -> &str {
        self.0[2].as_deref().unwrap_or("(no campaign)")
    }

    /// `Brand (Google Ads)`.
    pub fn label(&self) -> String {
        match self.0[..2]
            .iter()
            .flatten()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(", ")
        {
            place if place.is_empty() => self.campaign().into(),
            place => format!("{} ({place})", self.campaign()),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Day {
    pub number: i32,
    figures: [Option<f64>; 4],
}

impl Day {
    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.figures[metric as usize]
    }

    pub fn spend(&self) -> f64 {
        self.get(Metric::Spend).unwrap_or(0.0).max(0.0)
    }

    pub fn weekday(&self) -> usize {
        self.number.rem_euclid(7) as usize
    }
}

pub(crate) struct Campaign {
    pub name: Name,
    /// From its first row on, each day on which its account has a row. Other days may not have been
    /// exported.
    pub days: Vec<Day>,
    /// The last day of its account.
    pub known_until: i32,
}

impl Campaign {
    pub fn between(&self, first: i32, last: i32) -> &[Day] {
        let from = &self.days[self.days.partition_point(|day| day.number < first)..];
        &from[..from.partition_point(|day| day.number <= last)]
    }
}

pub(crate) struct Daily {
    /// In order of their names.
    pub campaigns: Vec<Campaign>,
    /// The rows that cover several days or have no date.
    pub longer_rows: usize,
}

impl Daily {
    pub fn fields() -> Vec<Field> {
        let metrics = Metric::ALL.map(|metric| Field {
            required: metric == Metric::Spend,
            ..Field::new(metric.name(), FieldType::Number)
        });
        let days = [
            Field::new("period_start", FieldType::Timestamp),
            Field::new("period_end", FieldType::Timestamp).optional(),
        ];
        Name::fields()
            .into_iter()
            .chain(days)
            .chain(metrics)
            .collect()
    }

    pub fn read(rows: LazyFrame, timezone: Tz) -> Result<Self> {
        let rows = frame::collect(typed_fields(rows, &Self::fields(), timezone)?)?;
        let names = NAMES
            .iter()
            .map(|name| frame::texts(&rows, name))
            .collect::<Result<Vec<_>>>()?;
        let values = Metric::ALL
            .iter()
            .map(|metric| {
                Ok(money::millionths(rows.column(metric.name())?)?
                    .rechunk()
                    .downcast_as_array()
                    .clone())
            })
            .collect::<Result<Vec<_>>>()?;
        let codes = |name: &&str| Ok(Coder::default().code_all(rows.column(name)?.str()?));
        let codes: Vec<Vec<u32>> = NAMES.par_iter().map(codes).collect::<Result<_>>()?;
        let (mut of_campaign, mut longer_rows) = (PlHashMap::<_, Vec<(i32, usize)>>::new(), 0);
        for (row, days) in frame::days(&rows, "period_start")?
            .into_iter()
            .zip(frame::days(&rows, "period_end")?)
            .enumerate()
        {
            match days {
                (Some(first), last) if last.is_none_or(|last| last == first) => of_campaign
                    .entry([0, 1, 2].map(|part| names[part][row].and(Some(codes[part][row]))))
                    .or_default()
                    .push((first, row)),
                _ => longer_rows += 1,
            }
        }
        let mut of_account: PlHashMap<_, PlHashSet<i32>> = PlHashMap::new();
        for (&[platform, account, _], rows) in &of_campaign {
            let days = of_account.entry([platform, account]).or_default();
            rows.iter().for_each(|(day, _)| _ = days.insert(*day));
        }
        let in_order = |(account, days)| (account, BTreeSet::from_iter(days));
        let of_account = BTreeMap::from_iter(of_account.into_iter().map(in_order));
        let campaign = |(codes, mut rows): ([Option<u32>; 3], Vec<(i32, usize)>)| {
            rows.sort_unstable();
            let name = [0, 1, 2].map(|part| names[part][rows[0].1]);
            let sum = |rows: &[(i32, usize)], metric: usize| {
                rows.iter()
                    .filter_map(|&(_, row)| values[metric].get(row))
                    .reduce(|a, b| a + b)
                    .map(|sum| Money(sum).to_f64())
            };
            let known = &of_account[&[codes[0], codes[1]]];
            let idle = [0, 1, 2, 3].map(|metric| sum(&rows, metric).map(|_| 0.0));
            let mut own = rows.chunk_by(|a, b| a.0 == b.0).peekable();
            let day = |&number: &i32| Day {
                number,
                figures: own
                    .next_if(|rows| rows[0].0 == number)
                    .map_or(idle, |rows| [0, 1, 2, 3].map(|metric| sum(rows, metric))),
            };
            let days = known
                .range(rows[0].0..=rows[rows.len() - 1].0 + TRAILING_DAYS)
                .map(day)
                .collect();
            Campaign {
                name: Name(name.map(|part| part.map(str::to_owned))),
                days,
                known_until: known.last().copied().unwrap_or(0),
            }
        };
        let mut campaigns =
            Vec::from_par_iter(Vec::from_iter(of_campaign).into_par_iter().map(campaign));
        campaigns.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            campaigns,
            longer_rows,
        })
    }

    pub fn last_day(&self) -> Option<i32> {
        self.campaigns
            .iter()
            .map(|campaign| campaign.known_until)
            .max()
    }

    /// Why a step that needs `needed` days of a campaign with `figures` cannot be done, for a
    /// sentence that starts with the step's name.
    pub fn too_short(&self, needed: usize, figures: &str) -> Option<String> {
        match self.campaigns.iter().map(|campaign| campaign.days.len()).max() {
            None if self.longer_rows == 0 => None,
            None => Some("it needs figures by day, and the data has only totals over longer periods. Export with a row for each day.".into()),
            Some(max_days) => {
                let found = if max_days < needed { format!("at most {max_days}") } else { "none".into() };
                Some(format!("it needs {needed} recent days of a campaign with {figures}, and the data has {found}."))
            }
        }
    }
}
