//! Amounts in several currencies, converted by dated rates.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::currency::{recognise, same_currency};
use marketkit_core::findings::Findings;
use marketkit_core::money::{self, Money};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, printable};
use marketkit_core::{
    Context, Error, Field, FieldType, Input, Outcome, Result, Span, Stage, StageConfig, Tables, Tz, calendar, frame,
    require_fields, typed_fields,
};
use marketkit_numeric::statistics;
use schemars::JsonSchema;
use serde::Deserialize;

/// A rate is applied in this many parts of 1.
const RATE_UNIT: i128 = 1_000_000_000_000;
/// The most days that a row of several may go without a rate.
const MAX_GAP: i32 = 31;

/// Converts the amounts of rows with a `currency`, a `period_start` and perhaps a `period_end`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Conversion {
    target: Option<String>,
    amounts: Vec<String>,
    date: String,
    valid_for: i32,
}

/// For each currency and day, what one unit is worth in the target.
#[derive(Default)]
struct Rates(BTreeMap<String, BTreeMap<i32, f64>>);

fn rate_fields() -> Vec<Field> {
    let text = |name| Field::new(name, FieldType::Text);
    vec![
        Field::new("date", FieldType::Timestamp),
        text("currency"),
        text("to_currency").optional(),
        Field::new("rate", FieldType::Float),
    ]
}

/// Beside `currency`, a bank's base is what a rate converts from, and a ledger's what it converts to.
fn require_direction(columns: &Schema) -> Result<()> {
    let is_other =
        |name: &&PlSmallStr| ["base", "basecurrency", "from", "fromcurrency"].contains(&words::plain(name).as_str());
    match columns.iter_names().find(is_other).filter(|_| !columns.contains("to_currency")) {
        None => Ok(()),
        Some(other) => Err(Error::usage(format!("the rates have both `{other}` and `currency`, which leaves their direction open"))
            .fix(format!("if 1 {other} is `rate` of currency, add --map rates.currency={other} --map rates.to_currency=currency; if the reverse, --map rates.to_currency={other}"))
            .about("rates")),
    }
}

fn code(text: &str) -> String {
    recognise(text.trim()).map_or_else(|| text.trim().to_uppercase(), str::to_owned)
}

impl Rates {
    /// A pair also gives its inverse, and two pairs with one currency in common give the third.
    fn read(rows: LazyFrame, target: &str, timezone: Tz) -> Result<Self> {
        require_direction(&frame::schema_of(&rows)?)?;
        let rows = frame::collect(typed_fields(rows, &rate_fields(), timezone)?)?;
        let pairs = frame::texts(&rows, "currency")?.into_iter().zip(frame::texts(&rows, "to_currency")?);
        let mut days: BTreeMap<i32, BTreeMap<(String, String), f64>> = BTreeMap::new();
        for ((day, (from, to)), rate) in
            frame::days(&rows, "date")?.into_iter().zip(pairs).zip(frame::floats(&rows, "rate")?)
        {
            let (Some(day), Some(from), Some(rate)) = (day, from, rate) else { continue };
            let other = days.entry(day).or_default().insert((code(from), code(to.unwrap_or(target))), rate);
            if !(1e-9..1e7).contains(&rate) || other.is_some_and(|other| other != rate) {
                let fault = if other.is_some() {
                    "is given twice, and differs"
                } else {
                    "is 0, negative or beyond any currency"
                };
                return Err(Error::failed(format!(
                    "the rate of {} on {} {fault}",
                    printable(from),
                    calendar::format_day(day)
                ))
                .fix("correct the file of rates")
                .about("rates"));
            }
        }
        let mut rates = Self::default();
        for (day, pairs) in days {
            let mut worth = BTreeMap::from([(code(target), 1.0)]);
            for _hop in 0..2 {
                let known = worth.clone();
                let direct = pairs.iter().filter_map(|((from, to), rate)| Some((from, known.get(to)? * rate)));
                for (currency, rate) in
                    direct.chain(pairs.iter().filter_map(|((from, to), rate)| Some((to, known.get(from)? / rate))))
                {
                    worth.entry(currency.clone()).or_insert(rate);
                }
            }
            worth.into_iter().for_each(|(currency, rate)| _ = rates.0.entry(currency).or_default().insert(day, rate));
        }
        Ok(rates)
    }

    /// Over several days, the mean of the rates within them.
    fn over(&self, currency: &str, (first, last): (i32, i32), valid_for: i32) -> Option<f64> {
        let own = self.0.get(currency)?;
        let within = || own.range(first..=last.max(first));
        let days: Vec<i32> = [first].into_iter().chain(within().map(|(day, _)| *day)).chain([last + 1]).collect();
        if days.windows(2).any(|pair| pair[1] - pair[0] > valid_for.max(MAX_GAP)) {
            return None;
        }
        if within().next().is_some() {
            return Some(statistics::mean(within().map(|(_, rate)| *rate)));
        }
        // Banks publish no rates on weekends. Day 0 was a Thursday.
        let days_after_friday = |day: i32| Some((day - 1).rem_euclid(7)).filter(|days| (1..=2).contains(days));
        let has_weekdays_only = own.len() >= 5 && own.keys().all(|&day| days_after_friday(day).is_none());
        let reach = (valid_for - 1).max(days_after_friday(first).filter(|_| has_weekdays_only).unwrap_or(0));
        own.range(first.saturating_sub(reach)..=first).next_back().map(|(_, rate)| *rate)
    }
}

impl Conversion {
    /// Converts the columns `amounts` to `currency`.
    pub fn to<'a>(currency: &str, amounts: impl IntoIterator<Item = &'a str>) -> Self {
        let amounts = amounts.into_iter().map(str::to_owned).collect();
        Self { target: Some(currency.into()), amounts, date: period_start(), valid_for: 1 }
    }

    /// The column of each row's date, if it is not `period_start`.
    pub fn date(self, column: &str) -> Self {
        Self { date: column.into(), ..self }
    }

    /// How long a rate holds where no later one follows, counting its own day.
    pub fn valid_for(self, span: Span) -> Self {
        Self { valid_for: span.whole_days(), ..self }
    }

    /// `rows` in the one currency, with their `original_currency` and the `rate`.
    /// `rates` has `date`, `currency` and `rate`: what one unit is worth in the target, or in a `to_currency`.
    pub fn convert(&self, rows: impl IntoLazy, rates: impl IntoLazy) -> Result<DataFrame> {
        self.describe(rows.lazy(), Some(rates.lazy()), Tz::UTC).map(|(rows, _)| rows)
    }

    fn fields(&self) -> Vec<Field> {
        let days = [
            Field::new(&self.date, FieldType::Timestamp).named_by("date"),
            Field::new("period_end", FieldType::Timestamp).optional(),
        ];
        let amounts = self.amounts.iter().map(|name| Field::new(name, FieldType::Money).named_by("amounts"));
        amounts.chain(days).chain([Field::new("currency", FieldType::Text)]).collect()
    }

    fn describe(&self, rows: LazyFrame, rates: Option<LazyFrame>, timezone: Tz) -> Result<(DataFrame, Findings)> {
        let (mut rows, mut findings) = (frame::collect(rows)?, Findings::default());
        require_fields(rows.schema(), &self.fields())?;
        let given = rows.column("currency")?.clone();
        let found: BTreeSet<&str> = given.str()?.iter().flatten().collect();
        let target = match (&self.target, found.iter().max_by_key(|code| code.len())) {
            (Some(target), _) => Some(code(target)),
            (None, Some(first)) if found.iter().any(|other| !same_currency(first, other)) => {
                return Err(Error::failed(format!("there are amounts in {}, and two currencies never add without a rate", printable(&words::list(&found))))
                    .fix("name the one to report in, and give rates: `currency = \"…\"` and a source `rates` (for `new`: --set currency=CODE --data rates=FILE)"));
            }
            (None, first) => first.map(|first| code(first)),
        };
        let name = target.as_deref().unwrap_or_default();
        let table = rates.clone().map(|rates| Rates::read(rates, name, timezone)).transpose()?.unwrap_or_default();
        let foreign: BTreeMap<&str, String> =
            found.iter().filter(|own| !same_currency(own, name)).map(|own| (*own, code(own))).collect();

        let firsts = frame::days(&rows, &self.date)?;
        let lasts =
            if rows.schema().contains("period_end") { frame::days(&rows, "period_end")? } else { firsts.clone() };
        let amounts: Vec<Vec<Option<i128>>> = self
            .amounts
            .iter()
            .map(|name| Ok(money::millionths(rows.column(name)?)?.iter().collect()))
            .collect::<Result<_>>()?;
        let (mut known, mut missing, mut applied) = (BTreeMap::new(), BTreeSet::new(), vec![Some(1.0); rows.height()]);
        for (row, currency) in given.str()?.iter().enumerate().filter_map(|(row, own)| Some((row, foreign.get(own?)?)))
        {
            let days = firsts[row].map(|first| (first, lasts[row].unwrap_or(first)));
            applied[row] =
                *known.entry((currency, days)).or_insert_with(|| table.over(currency, days?, self.valid_for));
            if applied[row].is_none() && amounts.iter().any(|amounts| amounts[row].is_some_and(|amount| amount != 0)) {
                missing.insert((days, currency));
            }
        }
        if let Some(&(days, currency)) = missing.first() {
            return Err(no_rate(currency, name, days, missing.len() - 1, rates.is_some()));
        }

        let convert = |(amount, rate): (&Option<i128>, &Option<f64>)| {
            Some(money::divide_rounding(
                amount.as_ref()?.saturating_mul((rate.unwrap_or(0.0) * RATE_UNIT as f64).round() as i128),
                RATE_UNIT,
            ))
        };
        for (name, amounts) in self.amounts.iter().zip(&amounts) {
            rows.with_column(money::column(name, amounts.iter().zip(&applied).map(convert)))?;
        }
        for (own, currency) in foreign.iter().filter(|_| !amounts.is_empty()) {
            let of_own = || {
                amounts[0]
                    .iter()
                    .zip(&applied)
                    .zip(given.str().into_iter().flat_map(StringChunked::iter))
                    .filter(|(_, other)| other == &Some(*own))
            };
            let (before, after) = (
                Money(of_own().filter_map(|((amount, _), _)| *amount).sum()),
                Money(of_own().filter_map(|(pair, _)| convert(pair)).sum()),
            );
            findings.headlines.extend(after.share_of(before).map(|rate| {
                format!(
                    "{} of {} became {}, at a mean of {} {name} for 1 {currency}.",
                    before.rounded(Some(currency)),
                    self.amounts[0],
                    after.rounded(Some(name)),
                    words::figure(rate)
                )
            }));
        }
        if let (unnamed @ 1.., false) = (given.null_count(), found.is_empty()) {
            findings.warnings.push(format!("No currency is named on {}, which count as {name}. If they are not, export them with a currency column.", words::counted(unnamed, "row")));
        }
        rows.with_column(frame::optional_text_column("currency", vec![target.as_deref(); rows.height()]))?;
        rows.with_column(given.clone().with_name("original_currency".into()))?;
        rows.with_column(frame::float_column("rate", applied))?;
        Ok((rows, findings))
    }
}

fn no_rate(currency: &str, target: &str, days: Option<(i32, i32)>, more: usize, has_rates: bool) -> Error {
    let days = match days {
        None => "for rows without a date".into(),
        Some((first, last)) if first == last => format!("on {}", calendar::format_day(first)),
        Some((first, last)) => format!("from {} to {}", calendar::format_day(first), calendar::format_day(last)),
    };
    let more = if more > 0 { format!(", and {} more are missing", words::thousands(more)) } else { String::new() };
    Error::failed(format!("there is no rate from {} to {target} {days}{more}", printable(currency))).fix(if has_rates {
        "add it to the rates; for monthly rates, or to bridge bank holidays, set `valid_for` to how long a rate holds"
    } else {
        "give a table of `date`, `currency` and `rate` as this step's `rates` (for `new`: --data rates=FILE)"
    })
}

/// Converts amounts to the project's currency, by the rate of each row's day.
///
/// Writes the input's columns, `original_currency` and `rate`. A row of several days takes the mean of the rates within them, and needs one for each month.
/// Where the rates skip weekends, Friday's holds for those. A missing rate is an error.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConversionStep {
    /// The table, with `currency`, a date and optionally `period_end`.
    input: String,
    /// The column of each row's date, or of its first day.
    #[serde(default = "period_start")]
    date: String,
    /// The columns of money.
    amounts: Vec<String>,
    /// A table of `date`, `currency` and `rate`: what one unit is worth in the project's currency, or in a `to_currency`.
    rates: Option<String>,
    /// How long a rate holds where no later one follows, counting its own day.
    #[serde(default = "one_day")]
    valid_for: Span,
}

fn period_start() -> String {
    "period_start".into()
}

fn one_day() -> Span {
    Span::days(1)
}

impl StageConfig for ConversionStep {
    const NAME: &'static str = "convert_currency";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"ad_performance\"\namounts = [\"spend\", \"revenue\"]";
}

impl ConversionStep {
    fn conversion(&self, target: Option<String>) -> Conversion {
        Conversion {
            target,
            amounts: self.amounts.clone(),
            date: self.date.clone(),
            valid_for: self.valid_for.whole_days(),
        }
    }
}

impl Stage for ConversionStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let rates = self.rates.iter().map(|rates| Input::new("rates", rates, rate_fields()));
        Ok([Input::new("input", &self.input, self.conversion(None).fields())].into_iter().chain(rates).collect())
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let rates = self.rates.as_ref().map(|rates| inputs.get(rates)).transpose()?;
        let (rows, findings) =
            self.conversion(context.currency.clone()).describe(inputs.get(&self.input)?, rates, context.timezone)?;
        Ok(Outcome::new(rows.lazy(), findings))
    }
}
