//! Amounts in several currencies, converted by dated rates.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::currency::same_currency;
use marketkit_core::prelude::*;
use marketkit_core::words::printable;

use crate::rates::{Rates, code, rate_fields};

/// A rate is applied in this many parts of 1.
const RATE_UNIT: i128 = 1_000_000_000_000;
const TARGET: &str = "#target";
const CONVERTED: &str = "#converted";
const TALLIES: &str = "#tallies";

/// Converts amounts to the project's currency, by the rate of each row's day.
///
/// Writes the input's columns, `original_currency` and `rate`. A row of several days takes the mean
/// of the rates within them, and needs one for each month. Where the rates skip weekends, Friday's
/// holds for those. A missing rate is an error.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Conversion {
    /// The column of each row's date, or of its first day.
    #[serde(default = "period_start")]
    date: String,
    /// The columns of money.
    amounts: Vec<String>,
    /// How long a rate holds where no later one follows, counting its own day.
    #[serde(default = "one_day")]
    valid_for: Span,
    /// Unset, the project's currency.
    #[serde(skip)]
    target: Option<String>,
}

fn period_start() -> String {
    "period_start".into()
}

fn one_day() -> Span {
    Span::days(1)
}

/// What all rows are converted to.
#[derive(Serialize, Deserialize)]
struct Target {
    currency: Option<String>,
    /// Whether any row names a currency.
    rows_name_any: bool,
}

/// What converting some of the rows found.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    /// The first and last day, and the currency, of each rate that is needed and not given.
    missing: BTreeSet<(Option<(i32, i32)>, String)>,
    /// By each foreign currency as the rows write it, the first amount before and after.
    totals: BTreeMap<String, (Money, Money)>,
    /// The rows without a currency.
    unnamed: usize,
}

impl Tally {
    fn add(&mut self, currency: &str, before: Money, after: Money) {
        let totals = self.totals.entry(currency.into()).or_default();
        totals.0 += before;
        totals.1 += after;
    }
}

impl Conversion {
    /// Converts the columns `amounts` to `currency`.
    pub fn to<'a>(currency: &str, amounts: impl IntoIterator<Item = &'a str>) -> Self {
        let amounts = amounts.into_iter().map(str::to_owned).collect();
        Self {
            target: Some(currency.into()),
            amounts,
            date: period_start(),
            valid_for: one_day(),
        }
    }

    /// The column of each row's date, if it is not `period_start`.
    pub fn date(self, column: &str) -> Self {
        Self {
            date: column.into(),
            ..self
        }
    }

    /// How long a rate holds where no later one follows, counting its own day.
    pub fn valid_for(self, span: Span) -> Self {
        Self {
            valid_for: span,
            ..self
        }
    }

    /// `rows` in the one currency, with their `original_currency` and the `rate`. `rates` has
    /// `date`, `currency` and `rate`: what one unit is worth in the target, or in a `to_currency`.
    pub fn convert(&self, rows: impl IntoFrame, rates: impl IntoFrame) -> Result<DataFrame> {
        let context = Context::new(Tz::UTC);
        let inputs = Tables::of([
            ("input", rows.into_rows()?.lazy()),
            ("rates", rates.into_plan()),
        ]);
        self.run(&Pass::run_all(&self.passes(), inputs, &context)?, &context)?
            .tables
            .main
            .into_rows()
    }

    fn fields(&self) -> Vec<Field> {
        let days = [
            Field::new(&self.date, FieldType::Timestamp).named_by("date"),
            Field::new("period_end", FieldType::Timestamp).optional(),
        ];
        let amounts = self
            .amounts
            .iter()
            .map(|name| Field::new(name, FieldType::Money).named_by("amounts"));
        amounts
            .chain(days)
            .chain([Field::new("currency", FieldType::Text)])
            .collect()
    }

    fn find_target(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Tables<LazyFrame>> {
        let rows = tables.get("input")?;
        require_fields(&frame::schema_of(&rows)?, &self.fields())?;
        let given = frame::collect(rows.select([col("currency").unique()]))?;
        let found: BTreeSet<&str> = frame::texts(&given, "currency")?
            .into_iter()
            .flatten()
            .collect();
        let currency = match (
            self.target.as_ref().or(context.currency.as_ref()),
            found.iter().max_by_key(|code| code.len()),
        ) {
            (Some(target), _) => Some(code(target)),
            (None, Some(first)) if found.iter().any(|other| !same_currency(first, other)) => {
                return Err(Error::failed(format!("there are amounts in {}, and two currencies never add without a rate", printable(&words::list(&found))))
                    .fix("name the one to report in, and give rates: `currency = \"…\"` and a source `rates` (for `new`: --set currency=CODE --data rates=FILE)"));
            }
            (None, first) => first.map(|first| code(first)),
        };
        Ok(Tables::of([(
            TARGET,
            note(&Target {
                currency,
                rows_name_any: !found.is_empty(),
            })?,
        )]))
    }

    fn convert_rows(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Tables<LazyFrame>> {
        let target = tables.note::<Target>(TARGET)?.currency;
        let name = target.as_deref().unwrap_or_default();
        let rates = tables
            .optional("rates")
            .map(|rates| Rates::read(rates, name, context.timezone))
            .transpose()?
            .unwrap_or_default();
        let mut rows = tables.get("input")?.into_rows()?;
        let given = rows.column("currency")?.clone();
        let found: BTreeSet<&str> = given.str()?.iter().flatten().collect();
        let foreign: BTreeMap<&str, String> = found
            .iter()
            .filter(|own| !same_currency(own, name))
            .map(|own| (*own, code(own)))
            .collect();

        let firsts = frame::days(&rows, &self.date)?;
        let lasts = if rows.schema().contains("period_end") {
            frame::days(&rows, "period_end")?
        } else {
            firsts.clone()
        };
        let amounts: Vec<Vec<Option<i128>>> = self
            .amounts
            .iter()
            .map(|name| Ok(money::millionths(rows.column(name)?)?.iter().collect()))
            .collect::<Result<_>>()?;
        let convert = |amount: i128, rate: Option<f64>| {
            let rate = (rate.unwrap_or(0.0) * RATE_UNIT as f64).round() as i128;
            money::divide_rounding(amount.saturating_mul(rate), RATE_UNIT)
        };

        let valid_for = self.valid_for.whole_days();
        let mut tally = Tally {
            unnamed: given.null_count(),
            ..Tally::default()
        };
        let mut known = BTreeMap::new();
        let mut applied = vec![Some(1.0); rows.height()];
        for (row, own) in given.str()?.iter().enumerate() {
            let Some((own, currency)) = own.and_then(|own| foreign.get_key_value(own)) else {
                continue;
            };
            let days = firsts[row].map(|first| (first, lasts[row].unwrap_or(first)));
            let rate = *known
                .entry((currency, days))
                .or_insert_with(|| rates.over(currency, days?, valid_for));
            if rate.is_none()
                && amounts
                    .iter()
                    .any(|amounts| amounts[row].is_some_and(|amount| amount != 0))
            {
                tally.missing.insert((days, currency.clone()));
            }
            if let Some(amount) = amounts.first().and_then(|amounts| amounts[row]) {
                tally.add(own, Money(amount), Money(convert(amount, rate)));
            }
            applied[row] = rate;
        }
        for (name, amounts) in self.amounts.iter().zip(&amounts) {
            let converted = amounts
                .iter()
                .zip(&applied)
                .map(|(amount, &rate)| amount.map(|amount| convert(amount, rate)));
            rows.with_column(money::column(name, converted))?;
        }
        rows.with_column(frame::optional_text_column(
            "currency",
            vec![target.as_deref(); rows.height()],
        ))?;
        rows.with_column(given.clone().with_name("original_currency".into()))?;
        rows.with_column(frame::float_column("rate", applied))?;
        Ok(Tables::of([
            (CONVERTED, rows.lazy()),
            (TALLIES, note(&tally)?),
        ]))
    }
}

fn no_rate(
    currency: &str,
    target: &str,
    days: Option<(i32, i32)>,
    more: usize,
    has_rates: bool,
) -> Error {
    let days = match days {
        None => "for rows without a date".into(),
        Some((first, last)) if first == last => format!("on {}", calendar::format_day(first)),
        Some((first, last)) => format!(
            "from {} to {}",
            calendar::format_day(first),
            calendar::format_day(last)
        ),
    };
    let more = if more > 0 {
        format!(", and {} more are missing", words::thousands(more))
    } else {
        String::new()
    };
    Error::failed(format!("there is no rate from {} to {target} {days}{more}", printable(currency))).fix(if has_rates {
        "add it to the rates; for monthly rates, or to bridge bank holidays, set `valid_for` to how long a rate holds"
    } else {
        "give a table of `date`, `currency` and `rate` as this step's `rates` (for `new`: --data rates=FILE)"
    })
}

impl StageConfig for Conversion {
    const NAME: &'static str = "convert_currency";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"ad_performance\"\namounts = [\"spend\", \"revenue\"]";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table, with `currency`, a date and optionally `period_end`.",
        ),
        TableParameter::optional(
            "rates",
            "A table of `date`, `currency` and `rate`: what one unit is worth in the project's currency, or in a `to_currency`.",
        ),
    ];
}

impl Stage for Conversion {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", self.fields()),
            Input::of("rates", rate_fields()),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let find_target = Pass::new(Scope::Global, |tables, context| {
            self.find_target(tables, context)
        });
        let convert = Pass::new(Scope::Row, |tables, context| {
            self.convert_rows(tables, context)
        });
        vec![
            find_target.with("input", 0),
            convert
                .over("input", 320)
                .with("rates", 128)
                .with(TARGET, 0),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let target: Target = inputs.note(TARGET)?;
        let name = target.currency.as_deref().unwrap_or_default();
        let mut all = Tally::default();
        for tally in inputs.notes::<Tally>(TALLIES)? {
            all.missing.extend(tally.missing);
            all.unnamed += tally.unnamed;
            for (currency, (before, after)) in tally.totals {
                all.add(&currency, before, after);
            }
        }
        if let Some((days, currency)) = all.missing.first() {
            return Err(no_rate(
                currency,
                name,
                *days,
                all.missing.len() - 1,
                inputs.optional("rates").is_some(),
            ));
        }

        let mut findings = Findings::default();
        for (given, (before, after)) in all.totals {
            let Some(rate) = after.share_of(before) else {
                continue;
            };
            let currency = code(&given);
            findings.headlines.push(format!(
                "{} of {} became {}, at a mean of {} {name} for 1 {currency}.",
                before.rounded(Some(&currency)),
                self.amounts[0],
                after.rounded(Some(name)),
                words::figure(rate)
            ));
        }
        if all.unnamed > 0 && target.rows_name_any {
            findings.warnings.push(format!("No currency is named on {}, which count as {name}. If they are not, export them with a currency column.", words::counted(all.unnamed, "row")));
        }
        Ok(Outcome::new(inputs.get(CONVERTED)?, findings))
    }
}

#[cfg(test)]
mod tests {
    use marketkit_core::chrono::NaiveDate;

    use super::*;

    #[test]
    fn each_row_takes_the_rate_of_its_day() {
        let day = |day| NaiveDate::from_ymd_opt(2025, 3, day).unwrap();
        let rows = df!("period_start" => [day(3), day(4), day(4)], "currency" => ["EUR", "EUR", "USD"], "spend" => [10, 10, 10]).unwrap();
        let rates =
            df!("date" => [day(3), day(4)], "currency" => ["EUR", "EUR"], "rate" => [1.5, 2.0])
                .unwrap();
        let conversion = Conversion::to("USD", ["spend"]);
        let converted = conversion.convert(&rows, &rates).unwrap();
        assert_eq!(
            frame::floats(&converted, "spend").unwrap(),
            [15.0, 20.0, 10.0].map(Some)
        );
        let error = conversion.convert(&rows, rates.head(Some(1))).unwrap_err();
        assert_eq!(
            error.cause,
            "there is no rate from EUR to USD on 2025-03-04"
        );
    }
}
