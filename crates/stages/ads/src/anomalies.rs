//! Days on which a campaign's spend, clicks or conversions are far from what that weekday usually
//! brings.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, figure};
use marketkit_numeric::statistics::{mean, median, medians_around};
use rayon::prelude::*;
use statrs::distribution::StudentsT;
use statrs::function::gamma::{gamma_lr, gamma_ur};

use crate::daily::{Campaign, Daily, Day, Metric, Name};
use crate::intervals::t_quantile;
use crate::{MAX_SHOWN, showing};

const MIN_DAYS: usize = 21;
/// The days on each side that set a day's level, and those among which its weekday is looked at.
const NEAR: usize = 10;
const FAR: usize = 84;
/// The chance of a false alarm on a day, for spend and for each count.
const SPEND_CHANCE: f64 = 0.002;
const COUNT_CHANCE: f64 = 0.0003;
/// With fewer clicks a day, spend comes in lumps as a count does.
const FEW_CLICKS: f64 = 10.0;
/// An anomaly in the data's last days still calls for a look.
const RECENT_DAYS: i32 = 7;

struct Anomaly<'a> {
    name: &'a Name,
    day: i32,
    metric: Metric,
    value: f64,
    expected: f64,
    /// In standard deviations.
    score: f64,
}

/// From a table like `ad_performance`: `day`, `platform`, `account`, `campaign`, `metric`,
/// `direction` (spike or drop), `value`, `expected`, and a `score` in standard deviations. The
/// latest come first.
pub fn anomalies(performance: impl IntoFrame) -> Result<DataFrame> {
    table(&find(
        &Daily::read(performance.into_plan(), Tz::UTC)?,
        Anomalies::default().min_change,
    ))
}

fn find(daily: &Daily, min_change: f64) -> Vec<Anomaly<'_>> {
    let of_campaign = |campaign| {
        [Metric::Spend, Metric::Clicks, Metric::Conversions]
            .into_iter()
            .flat_map(move |metric| in_series(campaign, metric, min_change))
    };
    let mut found: Vec<Anomaly> = daily
        .campaigns
        .par_iter()
        .flat_map_iter(of_campaign)
        .collect();
    found.sort_by_key(|anomaly| std::cmp::Reverse(anomaly.day));
    found
}

/// The places within `reach` of `own`, without it.
fn around(own: usize, reach: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    (own.saturating_sub(reach)..count.min(own + reach + 1)).filter(move |&other| other != own)
}

/// A series in logarithms, as a level that may move and a pattern of weekdays. No day has a part in
/// its own expectation.
struct Usual {
    /// Without the pattern.
    adjusted: Vec<f64>,
    levels: Vec<f64>,
    /// What the weekday adds to the level.
    effects: Vec<f64>,
}

impl Usual {
    fn of(logs: &[f64], days: &[&Day]) -> Self {
        let count = logs.len();
        let mut of_weekday: [Vec<usize>; 7] = Default::default();
        (0..count).for_each(|place| of_weekday[days[place].weekday()].push(place));
        let off_week = |place: usize| {
            logs[place]
                - mean(
                    logs[place.saturating_sub(3).min(count - 7)..][..7]
                        .iter()
                        .copied(),
                )
        };
        let pattern: Vec<f64> = (0..7)
            .map(|weekday| median(of_weekday[weekday].iter().copied().map(off_week)))
            .collect();
        let adjusted: Vec<f64> = (0..count)
            .map(|place| logs[place] - pattern[days[place].weekday()])
            .collect();
        let levels = medians_around(&Vec::from_iter(0..count), &adjusted, NEAR);

        // A pattern that is no clearer than its own noise is shrunk towards none (James and Stein
        // 1961).
        let noise = 1.57
            * spread(
                (0..count)
                    .map(|place| adjusted[place] - levels[place])
                    .collect(),
            )
            .powi(2)
            / (count.min(2 * FAR) as f64 / 7.0 - 1.0);
        let centre = mean(pattern.iter().copied());
        let kept = (1.0
            - 4.0 * noise
                / pattern
                    .iter()
                    .map(|effect| (effect - centre).powi(2))
                    .sum::<f64>()
                    .max(1e-12))
        .max(0.0);
        let mut effects = vec![0.0; count];
        for places in &of_weekday {
            let above = Vec::from_iter(places.iter().map(|&place| logs[place] - levels[place]));
            for (&place, usual) in places.iter().zip(medians_around(places, &above, FAR)) {
                effects[place] = centre + kept * (usual - centre);
            }
        }
        Self {
            effects,
            adjusted,
            levels,
        }
    }
}

/// A standard deviation that outliers do not move: the median's estimate, refined on the errors
/// within three of it.
fn spread(errors: Vec<f64>) -> f64 {
    let rough = 1.4826 * median(errors.iter().map(|error| error.abs()));
    mean(
        errors
            .into_iter()
            .filter(|error| error.abs() <= 3.0 * rough)
            .map(|error| error * error),
    )
    .sqrt()
        / 0.985
}

fn in_series(campaign: &Campaign, metric: Metric, min_change: f64) -> Vec<Anomaly<'_>> {
    let (days, values): (Vec<&Day>, Vec<f64>) = campaign
        .days
        .iter()
        .filter_map(|day| Some((day, day.get(metric)?.max(0.0))))
        .unzip();
    let (count, typical) = (
        days.len(),
        median(values.iter().copied().filter(|&value| value > 0.0)),
    );
    if count < MIN_DAYS || typical == 0.0 {
        return Vec::new();
    }
    let sum = |metric: Metric| days.iter().filter_map(|day| day.get(metric)).sum::<f64>();
    let (chance, unit) = match (metric, sum(Metric::Clicks)) {
        (Metric::Spend, clicks) => (
            SPEND_CHANCE,
            Some(sum(metric) / clicks).filter(|price| clicks > 0.0 && typical < FEW_CLICKS * price),
        ),
        _ => (COUNT_CHANCE, Some(1.0)),
    };
    // The offset keeps a day of nothing finite, and small counts from swinging widely.
    let offset = 0.1 * typical + 2.0 * unit.unwrap_or(0.0);
    let logs: Vec<f64> = values.iter().map(|value| (value + offset).ln()).collect();
    let usual = Usual::of(&logs, &days);
    let error = |place: usize| logs[place] - usual.levels[place] - usual.effects[place];
    let expected =
        |place: usize| ((usual.levels[place] + usual.effects[place]).exp() - offset).max(0.0);
    // Days on which the campaign is off are all alike, and say nothing of its noise.
    let errors: Vec<f64> = (0..count)
        .filter(|&place| values[place] > 0.0 || expected(place) > 0.1 * typical)
        .map(error)
        .collect();
    let Ok(noise) = StudentsT::new(0.0, 1.0, errors.len() as f64 - 1.0) else {
        return Vec::new();
    };
    let (limit, deviation) = (
        t_quantile(noise, 1.0 - chance / 2.0),
        spread(errors).max(0.02),
    );

    let is_anomaly = |&place: &usize| {
        let (value, expected) = (values[place], expected(place));
        // A day that is like those on one side of it is part of a change of level, such as a new
        // budget.
        let is_like = |side: std::ops::Range<usize>| {
            side.len() >= NEAR / 2
                && error(place).signum()
                    * (usual.adjusted[place] - median(usual.adjusted[side].iter().copied()))
                    < 1.5 * deviation
        };
        let could_be_luck = |unit: f64| {
            let near = around(place, 2 * NEAR, count);
            let by_mean = (near.clone().map(|other| values[other] / unit).sum::<f64>() + 1.0)
                / near.count() as f64
                * usual.effects[place].exp();
            let (seen, by_median) = (value / unit, expected / unit);
            let tail = if value > expected {
                gamma_lr(seen.max(1e-9), by_median.max(by_mean.min(by_median + 2.0)))
            } else {
                gamma_ur(seen + 1.0, by_median.max(1e-9))
            };
            tail > COUNT_CHANCE / 2.0
        };
        error(place).abs() > limit * deviation
            && value.max(expected) >= (1.0 + min_change) * value.min(expected)
            && !is_like(place.saturating_sub(NEAR)..place)
            && !is_like(place + 1..count.min(place + NEAR + 1))
            && !unit.is_some_and(could_be_luck)
    };
    let anomaly = |place: usize| Anomaly {
        name: &campaign.name,
        day: days[place].number,
        metric,
        value: values[place],
        expected: expected(place),
        score: error(place) / deviation,
    };
    (0..count).filter(is_anomaly).map(anomaly).collect()
}

impl Anomaly<'_> {
    fn direction(&self) -> &'static str {
        if self.score > 0.0 { "spike" } else { "drop" }
    }
}

fn table(found: &[Anomaly]) -> Result<DataFrame> {
    let mut columns = vec![frame::day_column("day", found.iter().map(|own| own.day))];
    columns.extend(Name::columns(found.iter().map(|own| own.name)));
    columns.extend([
        frame::text_column("metric", found.iter().map(|own| own.metric.name())),
        frame::text_column("direction", found.iter().map(Anomaly::direction)),
        frame::float_column("value", found.iter().map(|own| own.value)),
        frame::float_column("expected", found.iter().map(|own| own.expected)),
        frame::float_column("score", found.iter().map(|own| own.score)),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}

/// The latest of each run of a campaign's anomalous days, with the run's first day.
fn episodes<'a>(found: &'a [Anomaly]) -> Vec<(&'a Anomaly<'a>, i32)> {
    let (mut episodes, mut open) = (Vec::<(&Anomaly, i32)>::new(), BTreeMap::<_, usize>::new());
    for own in found {
        match open
            .get(&(own.name, own.direction()))
            .filter(|&&place| episodes[place].1 <= own.day + 1)
        {
            Some(&place) => episodes[place].1 = own.day,
            None => {
                open.insert((own.name, own.direction()), episodes.len());
                episodes.push((own, own.day));
            }
        }
    }
    episodes
}

fn describe(daily: &Daily, found: &[Anomaly]) -> Result<Findings> {
    let mut findings = Findings::default();
    findings.drop_rows(daily.longer_rows, "not of a single day");
    let watched = daily
        .campaigns
        .iter()
        .filter(|campaign| campaign.days.len() >= MIN_DAYS)
        .count();
    let Some(latest) = found.first() else {
        let quiet = || {
            format!(
                "No day stands out in the {} with {MIN_DAYS} days or more.",
                counted(watched, "campaign")
            )
        };
        findings.headlines.extend(if watched > 0 {
            Some(quiet())
        } else {
            daily
                .too_short(MIN_DAYS, "spend")
                .map(|why| format!("The search for spikes and drops is skipped: {why}"))
        });
        return Ok(findings);
    };
    let days = found
        .chunk_by(|a, b| (a.day, a.name) == (b.day, b.name))
        .count();
    findings.headlines.push(format!(
        "Spikes or drops show on {}. The latest is in the {} of {} on {}: {} where {} is usual.",
        counted(days, "campaign day"),
        latest.metric.name(),
        latest.name.label(),
        calendar::format_day(latest.day),
        figure(latest.value),
        figure(latest.expected)
    ));
    let episodes = episodes(found);
    let end = daily
        .campaigns
        .iter()
        .map(|campaign| campaign.known_until)
        .max()
        .unwrap_or(latest.day);
    // Platforms still add conversions to the last days, so a drop in those is no reason to act.
    let is_urgent = |own: &&Anomaly| {
        own.day > end - RECENT_DAYS
            && (own.metric != Metric::Conversions || own.value > own.expected)
    };
    findings.actions.extend(found.iter().find(is_urgent).map(|own| {
        format!(
            "Find out what caused the {} in the {} of {} on {}. Check its budget, its bids and its tracking.",
            own.direction(),
            own.metric.name(),
            own.name.label(),
            calendar::format_day(own.day)
        )
    }));
    let what = |&(own, first): &(&Anomaly, i32)| {
        let since = if first < own.day {
            format!(", since {}", calendar::format_day(first))
        } else {
            String::new()
        };
        format!(
            "{} in {}{since}",
            words::title(own.direction()),
            own.metric.name()
        )
    };
    let shown = || episodes.iter().take(MAX_SHOWN);
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("campaign", shown().map(|(own, _)| own.name.label())),
        frame::day_column("day", shown().map(|(own, _)| own.day)),
        frame::text_column("what", shown().map(what)),
        frame::float_column("seen", shown().map(|(own, _)| own.value)),
        frame::float_column("usual", shown().map(|(own, _)| own.expected)),
        frame::optional_text_column("platform", shown().map(|(own, _)| own.name.platform())),
    ])?;
    let caption = format!(
        "Days far from the campaign's level for that weekday, the latest first. Several in a row may be a new budget. Platforms may still add conversions to the last days.{}",
        showing(episodes.len())
    );
    let mut table = Chart::new(Kind::Table, "Spikes and drops", caption)
        .show(["campaign", "day", "what", "seen", "usual"]);
    table.date = Some("day".into());
    table.channel = shown()
        .all(|(own, _)| own.name.platform().is_some())
        .then(|| "platform".into());
    findings.exhibits.push(table.draw(rows)?);
    Ok(findings)
}

/// Finds spikes and drops in each campaign's daily spend, clicks and conversions, allowing for the
/// weekday and for small counts.
///
/// Writes `day`, `platform`, `account`, `campaign`, `metric`, `direction`, `value`, `expected`, and
/// a `score` in standard deviations. A campaign needs 21 days.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Anomalies {
    /// Of the day and the usual, the larger must be this share above the smaller.
    #[serde(rename = "least_change")]
    min_change: f64,
}

impl Default for Anomalies {
    fn default() -> Self {
        Self { min_change: 0.4 }
    }
}

impl StageConfig for Anomalies {
    const NAME: &'static str = "anomalies";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "ad_performance""#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "A table like `ad_performance`.",
    )];
}

impl Stage for Anomalies {
    fn inputs(&self) -> Result<Vec<Input>> {
        if !(0.0..=1.0).contains(&self.min_change) {
            return Err(Error::not_a_share("least_change"));
        }
        Ok(vec![Input::of("input", Daily::fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let daily = Daily::read(inputs.get("input")?, context.timezone)?;
        let found = find(&daily, self.min_change);
        Ok(Outcome::new(
            table(&found)?.lazy(),
            describe(&daily, &found)?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use marketkit_core::chrono::NaiveDate;

    use super::*;

    #[test]
    fn a_quiet_weekend_and_a_few_more_conversions_are_no_anomalies() {
        let days: Vec<NaiveDate> = "2025-01-06"
            .parse::<NaiveDate>()
            .unwrap()
            .iter_days()
            .take(56)
            .collect();
        let mut spend: Vec<f64> = (0..56)
            .map(|day| if day % 7 > 4 { 20.0 } else { 100.0 } + f64::from(day % 3))
            .collect();
        let mut conversions: Vec<f64> = (0..56).map(|day| f64::from(day % 2)).collect();
        // A weekday's spend on a Saturday, and eight times the usual conversions, which is four.
        (spend[40], conversions[30]) = (100.0, 4.0);
        let rows =
            df!("campaign" => vec!["A"; 56], "period_start" => days, "spend" => spend, "conversions" => conversions)
                .unwrap();
        let found = anomalies(rows).unwrap();
        let expected = df!("day" => [NaiveDate::from_ymd_opt(2025, 2, 15).unwrap()], "metric" => ["spend"], "direction" => ["spike"]);
        assert_eq!(
            found.select(["day", "metric", "direction"]).unwrap(),
            expected.unwrap()
        );
    }
}
