//! Several jobs' views of each channel's return, set side by side.

use std::collections::BTreeMap;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::{list, short_list};

const MAX_CHANNELS: usize = 25;
const MAX_NAMED: usize = 5;
/// Spend, and the ends of a period, count as the same within this share of the larger.
const TOLERANCE: f64 = 0.01;

/// One job's view of what each channel brings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReturnsView {
    /// The heading of its column.
    pub label: String,
    /// What it counts.
    pub counts: String,
    /// What its intervals are.
    pub interval: Option<String>,
    /// The currency of the spend.
    pub currency: Option<String>,
    /// What the returns are in, unless that is money.
    pub unit: Option<String>,
    /// What holds for all its channels.
    pub notes: Vec<String>,
    /// Its channels. Those with matching names are added up.
    pub channels: Vec<ChannelReturn>,
}

/// One channel in one view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelReturn {
    /// Its name after the job's mapping.
    pub channel: String,
    /// Its name before, if it was mapped.
    pub mapped_from: Option<String>,
    /// What was spent on it.
    pub spend: Option<f64>,
    /// What one unit of that brought.
    pub figure: Option<f64>,
    /// The ends of the figure's interval.
    pub interval: Option<(f64, f64)>,
    /// The first and the last day.
    pub period: Option<(NaiveDate, NaiveDate)>,
    /// Such as why it has no figure.
    pub note: Option<String>,
}

/// What two names of one channel have in common: all but letter case, spacing and a last word
/// `spend`.
pub fn channel_key(name: &str) -> String {
    let name = name.to_lowercase();
    let words: Vec<&str> = name
        .split(|c: char| c.is_whitespace() || c == '_' || c == '-')
        .filter(|word| !word.is_empty())
        .collect();
    words
        .strip_suffix(&["spend"])
        .filter(|rest| !rest.is_empty())
        .unwrap_or(&words)
        .concat()
}

/// The front page, with everything as text.
#[derive(Serialize)]
pub(crate) struct Comparison {
    headlines: Vec<String>,
    warnings: Vec<String>,
    views: Vec<Heading>,
    rows: Vec<Row>,
    /// The end of the scale.
    most: f64,
    left_out: usize,
}

impl Comparison {
    /// In the order of its rows.
    pub fn channels(&self) -> Vec<String> {
        self.rows.iter().map(|row| row.name.clone()).collect()
    }
}

#[derive(Serialize)]
struct Heading {
    label: String,
    counts: String,
    facts: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    is_matched: bool,
    cells: Vec<Option<Cell>>,
}

#[derive(Serialize)]
struct Cell {
    figure: Option<String>,
    range: Option<String>,
    /// Only what is money is drawn.
    bar: Option<f64>,
    whisker: Option<(f64, f64)>,
    details: Vec<String>,
}

/// A channel as each view has it.
struct Channel<'a> {
    name: &'a str,
    seen: Vec<(&'a ReturnsView, Option<ChannelReturn>)>,
}

/// Two jobs that share a table have one view.
fn distinct<'a>(views: impl Iterator<Item = &'a ReturnsView>) -> Vec<ReturnsView> {
    let mut distinct: Vec<&ReturnsView> = Vec::new();
    for view in views {
        if !distinct.contains(&view) {
            distinct.push(view);
        }
    }
    (0..distinct.len())
        .map(|index| numbered(&distinct, index))
        .collect()
}

/// What [`compare`] shows, unrounded and with every channel: a row for each channel and each view
/// that has it.
pub(crate) fn table<'a>(views: impl Iterator<Item = &'a ReturnsView>) -> Result<DataFrame> {
    let views = distinct(views);
    let channels = matched(&views);
    let cells: Vec<(&Channel, &ReturnsView, &ChannelReturn)> = channels
        .iter()
        .flat_map(|channel| {
            channel
                .present()
                .map(move |(view, own)| (channel, view, own))
        })
        .collect();
    let returns = || cells.iter().map(|(_, _, own)| own);
    let views = || cells.iter().map(|(_, view, _)| view);
    let periods = || {
        returns().map(|own| {
            own.period
                .map(|(first, last)| [first, last].map(calendar::day_number))
        })
    };
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("channel", cells.iter().map(|(channel, ..)| channel.name)),
        frame::text_column("view", views().map(|view| &view.label)),
        money::column(
            "spend",
            returns().map(|own| own.spend.map(|spend| Money::from_f64(spend).0)),
        ),
        frame::float_column("roas", returns().map(|own| own.figure)),
        frame::float_column(
            "lower",
            returns().map(|own| own.interval.map(|ends| ends.0)),
        ),
        frame::float_column(
            "upper",
            returns().map(|own| own.interval.map(|ends| ends.1)),
        ),
        frame::day_column("first_day", periods().map(|days| days.map(|days| days[0]))),
        frame::day_column("last_day", periods().map(|days| days.map(|days| days[1]))),
        frame::optional_text_column("currency", views().map(|view| view.currency.as_ref())),
        frame::optional_text_column("unit", views().map(|view| view.unit.as_ref())),
        frame::optional_text_column("mapped_from", returns().map(|own| own.mapped_from.as_ref())),
        frame::optional_text_column("note", returns().map(|own| own.note.as_ref())),
    ])?)
}

/// `None` for fewer than two views.
pub(crate) fn compare<'a>(views: impl Iterator<Item = &'a ReturnsView>) -> Option<Comparison> {
    let views = distinct(views);
    if views.len() < 2 {
        return None;
    }
    let channels = matched(&views);
    let rows: Vec<Row> = channels
        .iter()
        .take(MAX_CHANNELS)
        .map(Channel::row)
        .collect();
    let cells = rows.iter().flat_map(|row| row.cells.iter().flatten());
    let ends = cells
        .flat_map(|cell| [cell.bar, cell.whisker.map(|ends| ends.1)])
        .flatten();
    Some(Comparison {
        headlines: [best(&channels), widest_gap(&channels), losses(&channels)]
            .into_iter()
            .flatten()
            .collect(),
        warnings: views
            .iter()
            .flat_map(cautions)
            .chain(mismatches(&views, &channels))
            .collect(),
        views: views.iter().map(heading).collect(),
        most: ends.fold(1.0, f64::max),
        left_out: channels.len() - rows.len(),
        rows,
    })
}

/// The view, with a number after a label that an earlier one has.
fn numbered(views: &[&ReturnsView], index: usize) -> ReturnsView {
    let mut view = views[index].clone();
    if let earlier @ 1.. = views[..index]
        .iter()
        .filter(|other| other.label == view.label)
        .count()
    {
        view.label = format!("{} {}", view.label, earlier + 1);
    }
    view
}

/// Those that several views have come first, and then those with the most spend.
fn matched(views: &[ReturnsView]) -> Vec<Channel<'_>> {
    let mut by_key: BTreeMap<String, Vec<Vec<&ChannelReturn>>> = BTreeMap::new();
    for (index, view) in views.iter().enumerate() {
        for own in &view.channels {
            by_key
                .entry(channel_key(&own.channel))
                .or_insert_with(|| vec![Vec::new(); views.len()])[index]
                .push(own);
        }
    }
    let mut channels = Vec::new();
    for parts in by_key.into_values() {
        let name = parts
            .iter()
            .flatten()
            .next()
            .map_or("", |own| own.channel.as_str());
        channels.push(Channel {
            name,
            seen: views
                .iter()
                .zip(parts.iter().map(|parts| added_up(parts)))
                .collect(),
        });
    }
    let spend = |channel: &Channel| {
        channel
            .present()
            .filter_map(|(_, own)| own.spend)
            .fold(0.0, f64::max)
    };
    channels.sort_by(|a, b| {
        b.is_matched()
            .cmp(&a.is_matched())
            .then(spend(b).total_cmp(&spend(a)))
    });
    channels
}

/// Intervals do not add, so a sum has none.
fn added_up(parts: &[&ChannelReturn]) -> Option<ChannelReturn> {
    let (&first, others) = parts.split_first()?;
    if others.is_empty() {
        return Some(first.clone());
    }
    let spend: Option<f64> = parts.iter().map(|part| part.spend).sum();
    let brought: Option<f64> = parts
        .iter()
        .map(|part| Some(part.spend? * part.figure?))
        .sum();
    Some(ChannelReturn {
        channel: first.channel.clone(),
        mapped_from: Some(list(
            parts
                .iter()
                .map(|part| part.mapped_from.as_ref().unwrap_or(&part.channel)),
        )),
        spend,
        figure: brought
            .zip(spend.filter(|&spend| spend > 0.0))
            .map(|(brought, spend)| brought / spend),
        interval: None,
        period: span(parts.iter().copied()),
        note: parts.iter().find_map(|part| part.note.clone()),
    })
}

fn span<'a>(channels: impl Iterator<Item = &'a ChannelReturn>) -> Option<(NaiveDate, NaiveDate)> {
    channels
        .filter_map(|own| own.period)
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

fn format_period((first, last): (NaiveDate, NaiveDate)) -> String {
    format!("{first} to {last}")
}

fn periods_differ(a: (NaiveDate, NaiveDate), b: (NaiveDate, NaiveDate)) -> bool {
    let apart = (a.0 - b.0)
        .num_days()
        .abs()
        .max((a.1 - b.1).num_days().abs());
    apart as f64 > TOLERANCE * (a.1 - a.0).max(b.1 - b.0).num_days() as f64
}

fn format_return(figure: f64) -> String {
    words::thousands(format!("{figure:.2}"))
}

impl Channel<'_> {
    fn present(&self) -> impl Iterator<Item = (&ReturnsView, &ChannelReturn)> {
        self.seen
            .iter()
            .filter_map(|(view, own)| Some((*view, own.as_ref()?)))
    }

    fn is_matched(&self) -> bool {
        self.present().count() > 1
    }

    /// Each view's label with its figure, where that is money.
    fn figures(&self) -> impl Iterator<Item = (&str, f64)> {
        self.present()
            .filter(|(view, _)| view.unit.is_none())
            .filter_map(|(view, own)| Some((view.label.as_str(), own.figure?)))
    }

    fn row(&self) -> Row {
        let cells = self
            .seen
            .iter()
            .map(|(view, own)| own.as_ref().map(|own| cell(view, own)))
            .collect();
        Row {
            name: self.name.into(),
            is_matched: self.is_matched(),
            cells,
        }
    }

    /// Whether `differ` holds for any two views of it.
    fn has_pair(
        &self,
        differ: impl Fn([(&ReturnsView, &ChannelReturn); 2]) -> Option<bool>,
    ) -> bool {
        self.present()
            .any(|a| self.present().any(|b| differ([a, b]) == Some(true)))
    }
}

fn cell(view: &ReturnsView, own: &ChannelReturn) -> Cell {
    let is_money = view.unit.is_none();
    let format = if is_money {
        format_return
    } else {
        words::figure
    };
    let interval = own.interval.filter(|_| own.figure.is_some());
    let details = [
        view.unit
            .as_ref()
            .filter(|_| own.figure.is_some())
            .map(|unit| format!("in {unit}")),
        own.spend.map(|spend| {
            format!(
                "spend {}",
                Money::from_f64(spend).rounded(view.currency.as_deref())
            )
        }),
        own.mapped_from.as_ref().map(|name| format!("from {name}")),
        own.period
            .filter(|&own| span(view.channels.iter()).is_some_and(|all| periods_differ(own, all)))
            .map(format_period),
        own.note.clone(),
    ];
    Cell {
        figure: own.figure.map(format),
        range: interval.map(|(lower, upper)| format!("{} to {}", format(lower), format(upper))),
        bar: own
            .figure
            .filter(|_| is_money)
            .map(|figure| figure.max(0.0)),
        whisker: interval
            .filter(|_| is_money)
            .map(|(lower, upper)| (lower.max(0.0), upper.max(0.0))),
        details: details.into_iter().flatten().collect(),
    }
}

fn heading(view: &ReturnsView) -> Heading {
    let period = span(view.channels.iter()).map_or("period not known".into(), format_period);
    let interval = view
        .interval
        .clone()
        .filter(|_| view.channels.iter().any(|own| own.interval.is_some()));
    Heading {
        label: view.label.clone(),
        counts: view.counts.clone(),
        facts: [period].into_iter().chain(interval).collect(),
    }
}

/// Among the channels that every view with any figure has one for, so that each chooses from the
/// same.
fn best(channels: &[Channel]) -> Option<String> {
    let views = channels
        .first()?
        .seen
        .iter()
        .map(|(view, _)| view.label.as_str());
    let figure = |channel: &Channel, label: &str| {
        channel
            .figures()
            .find(|own| own.0 == label)
            .map(|own| own.1)
    };
    let labels: Vec<&str> = views
        .filter(|label| {
            channels
                .iter()
                .any(|channel| figure(channel, label).is_some())
        })
        .collect();
    let shared: Vec<&Channel> = channels
        .iter()
        .filter(|channel| channel.figures().count() == labels.len())
        .collect();
    if labels.len() < 2 || shared.len() < 2 {
        return None;
    }
    let mut winners: Vec<(&str, Vec<&str>)> = Vec::new();
    for label in labels {
        let figures = shared
            .iter()
            .filter_map(|channel| Some((channel.name, figure(channel, label)?)));
        let (name, _) = figures.max_by(|a, b| a.1.total_cmp(&b.1))?;
        match winners.iter_mut().find(|winner| winner.0 == name) {
            Some(winner) => winner.1.push(label),
            None => winners.push((name, vec![label])),
        }
    }
    let among = if shared.len() < channels.len() {
        ", of those that they all have a figure for"
    } else {
        ""
    };
    Some(match winners.as_slice() {
        [(name, _)] => {
            format!("The views agree on the channel with the highest return{among}: {name}.")
        }
        _ => {
            let named: Vec<String> = winners
                .iter()
                .map(|(name, labels)| format!("{name} ({})", labels.join(", ")))
                .collect();
            format!(
                "The views disagree on the channel with the highest return{among}: {}.",
                named.join(" or ")
            )
        }
    })
}

fn widest_gap(channels: &[Channel]) -> Option<String> {
    let gap = |channel: &Channel| {
        channel
            .figures()
            .flat_map(|a| channel.figures().map(move |b| a.1 - b.1))
            .fold(0.0, f64::max)
    };
    let widest = channels
        .iter()
        .max_by(|a, b| gap(a).total_cmp(&gap(b)))
        .filter(|widest| gap(widest) >= 0.01)?;
    let figures = widest
        .figures()
        .map(|(label, figure)| format!("{} ({label})", format_return(figure)));
    Some(format!(
        "The views are furthest apart on {}: {}.",
        widest.name,
        list(figures)
    ))
}

fn losses(channels: &[Channel]) -> Option<String> {
    let loss = |channel: &Channel| {
        let loses = |(view, own): &(&ReturnsView, &ChannelReturn)| {
            view.unit.is_none()
                && own
                    .figure
                    .is_some_and(|figure| own.interval.map_or(figure, |ends| ends.1) < 1.0)
        };
        let labels: Vec<&str> = channel
            .present()
            .filter(loses)
            .map(|(view, _)| view.label.as_str())
            .collect();
        (!labels.is_empty()).then(|| format!("{} ({})", channel.name, labels.join(", ")))
    };
    let losses: Vec<String> = channels.iter().filter_map(loss).collect();
    (!losses.is_empty()).then(|| {
        format!(
            "Less comes back than is spent on {}.",
            short_list(losses, MAX_NAMED)
        )
    })
}

fn cautions(view: &ReturnsView) -> Vec<String> {
    let unit = view.unit.as_ref().map(|unit| {
        format!("Its returns are in {unit}, not money, so they cannot be compared with the others.")
    });
    let empty = (view.channels.is_empty() && view.notes.is_empty())
        .then(|| "It has no channel with spend.".into());
    unit.iter()
        .chain(&empty)
        .chain(&view.notes)
        .map(|note| format!("{}: {note}", view.label))
        .collect()
}

/// What keeps the figures from being of the same thing.
fn mismatches(views: &[ReturnsView], channels: &[Channel]) -> Vec<String> {
    let named = |test: &dyn Fn(&Channel) -> bool| {
        let names: Vec<&str> = channels
            .iter()
            .filter(|channel| test(channel))
            .map(|channel| channel.name)
            .collect();
        (!names.is_empty()).then(|| short_list(names, MAX_NAMED))
    };
    let each = |fact: &dyn Fn(&ReturnsView) -> Option<String>| {
        list(
            views
                .iter()
                .filter_map(|view| Some(format!("{} ({})", fact(view)?, view.label))),
        )
    };
    let currencies_differ = |a: &ReturnsView, b: &ReturnsView| {
        a.currency
            .as_ref()
            .zip(b.currency.as_ref())
            .is_some_and(|(a, b)| a != b)
    };
    let periods =
        named(&|channel| channel.has_pair(|[a, b]| Some(periods_differ(a.1.period?, b.1.period?))));
    let spend = named(&|channel| {
        channel.has_pair(|[(a_view, a), (b_view, b)]| {
            Some(
                !currencies_differ(a_view, b_view)
                    && (a.spend? - b.spend?).abs() > TOLERANCE * a.spend?.abs(),
            )
        })
    });
    let has_currencies = views
        .iter()
        .any(|a| views.iter().any(|b| currencies_differ(a, b)));
    let has_others = views
        .iter()
        .filter(|view| !view.channels.is_empty())
        .count()
        > 1;
    let warnings = [
        periods.map(|names| {
            let spans = each(&|view| span(view.channels.iter()).map(format_period));
            format!("The periods differ for {names}, which may explain part of a gap. The views cover {spans}.")
        }),
        spend.map(|names| format!("The spend differs for {names}, so the views are not of quite the same ads.")),
        has_currencies.then(|| format!("The currencies differ, so the spend is not compared: {}.", each(&|view| view.currency.clone()))),
        named(&|channel| has_others && !channel.is_matched()).map(|names| {
            format!("Only one view has {names}. If another has the same under another name, map it with `channels` under [returns] in the job's file.")
        }),
    ];
    warnings.into_iter().flatten().collect()
}
