//! Moving budget between channels, only where every model agrees.

use std::collections::BTreeMap;

use marketkit_core::money::CENT;
use marketkit_core::prelude::*;
use marketkit_core::words::{list, percent};
use marketkit_numeric::advice;
use rand_distr::{Distribution, StandardNormal};

use super::{Credited, Credits, SHOWN_CHANNELS, credit_fields, extremes, showing};

const DRAWS: usize = 4_000;
/// Credit is not effect. With this spread in logs, the next unit's return is from half to double
/// the credited one in five cases of six.
const CREDIT_LOG_SD: f64 = 0.5;

/// Suggests moving spend from channels that every model puts below the average return to those that
/// every model puts above it.
///
/// Writes `channel`, `spend`, `change`, `planned_spend`, `verdict`, and its return over that of all
/// paid channels as `lowest_relative_return` and `highest_relative_return`. The changes add up
/// to 0.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct BudgetMoves {
    /// The largest share by which a channel's spend changes.
    most_change: f64,
    /// How far from the average a return must be under every model, as a share of it.
    margin: f64,
    /// Words in the names of channels that are held, and left out of the average, since their spend
    /// follows demand. A `*` stands for any letters, and a `!` makes an exception to those before
    /// it.
    follows_demand: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Above,
    Below,
    NearAverage,
    Disputed,
    TooFew,
    ByValueAlone,
    OneModel,
    FollowsDemand,
    Unlikely,
}

impl Verdict {
    fn label(self) -> &'static str {
        match self {
            Self::Above => "above average under every model",
            Self::Below => "below average under every model",
            Self::NearAverage => "near the average",
            Self::Disputed => "the models disagree",
            Self::TooFew => "too few conversions to tell",
            Self::ByValueAlone => "off the average by value, but not by conversions",
            Self::OneModel => "one model has none to agree with",
            Self::FollowsDemand => "overstated, as its spend follows demand",
            Self::Unlikely => "too near the others' for a move to be likely to pay",
        }
    }
}

struct Move {
    channel: String,
    spend: Money,
    verdict: Verdict,
    /// The least and the most, among the models, of its return over that of all paid channels.
    relative_return: (f64, f64),
    /// Draws of what one more unit brings, on that scale.
    marginal_returns: Vec<f64>,
    change: Money,
}

impl Default for BudgetMoves {
    fn default() -> Self {
        Self {
            most_change: 0.1,
            margin: 0.1,
            follows_demand: advice::follows_demand(),
        }
    }
}

impl BudgetMoves {
    /// At most a tenth of a channel's spend, where it is a tenth or more from the average.
    pub fn new() -> Self {
        Self::default()
    }

    /// The largest share by which a channel's spend changes.
    pub fn most_change(self, most_change: f64) -> Self {
        Self {
            most_change,
            ..self
        }
    }

    /// How far from the average a return must be, as a share of it.
    pub fn margin(self, margin: f64) -> Self {
        Self { margin, ..self }
    }

    /// Patterns for the channels that are held since their spend follows demand, in place of those
    /// for brand, retargeting and affiliates.
    pub fn follows_demand(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            follows_demand: patterns.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// From the table of [`crate::returns`]: `channel`, `spend`, `change`, `planned_spend`,
    /// `verdict`, and its return over that of all paid channels as `lowest_relative_return` and
    /// `highest_relative_return`. The changes add up to 0.
    pub fn suggest(&self, returns: impl IntoFrame) -> Result<DataFrame> {
        table(&self.moves(returns.into_plan())?)
    }

    fn check(&self) -> Result<()> {
        for (name, share) in [("most_change", self.most_change), ("margin", self.margin)] {
            if !(0.0..=1.0).contains(&share) {
                return Err(Error::not_a_share(name));
            }
        }
        Ok(())
    }

    fn moves(&self, returns: LazyFrame) -> Result<Vec<Move>> {
        self.check()?;
        let is_paid = col("spend")
            .to_physical()
            .gt(lit(0))
            .and(col("channel").is_not_null());
        let paid = frame::collect(typed_fields(returns, &fields(), Tz::UTC)?.filter(is_paid))?;
        let credits = Credits::read(paid.clone().lazy())?;
        let amounts = money::millionths(paid.column("spend")?)?;
        let mut spend: BTreeMap<&str, Money> = BTreeMap::new();
        for (channel, amount) in paid
            .column("channel")?
            .str()?
            .iter()
            .flatten()
            .zip(amounts.into_no_null_iter())
        {
            spend
                .entry(channel)
                .and_modify(|spend| *spend = Money(amount).max(*spend))
                .or_insert(Money(amount));
        }
        spend.retain(|channel, _| credits.channels.contains_key(*channel));

        // Their credit would also make every other channel look below the average.
        let follows_demand = |channel: &str| advice::is_among(channel, &self.follows_demand);
        let has_others = spend.keys().any(|channel| !follows_demand(channel));
        let is_compared = |channel: &str| !has_others || !follows_demand(channel);
        let compared = || {
            credits
                .channels
                .iter()
                .filter(|(channel, _)| is_compared(channel))
        };
        let earned: fn(&Credited) -> Money = if credits.has_values() {
            |own| own.value
        } else {
            |own| own.conversions
        };
        let totals = |measure: fn(&Credited) -> Money| {
            (0..credits.models.len())
                .map(|model| compared().map(|(_, own)| measure(&own[model])).sum())
                .collect::<Vec<Money>>()
        };
        let all_spend: Money = compared().map(|(channel, _)| spend[channel.as_str()]).sum();
        let all_earned = totals(earned);
        let all_conversions = totals(|own| own.conversions);
        let min_conversions = all_conversions
            .iter()
            .copied()
            .min()
            .unwrap_or_default()
            .to_f64();
        let mut random = crate::random(0);
        let judge = |(channel, own): (&String, &Vec<Credited>)| {
            let spend = spend[channel.as_str()];
            let share = spend.to_f64() / all_spend.to_f64();
            let relative: Vec<f64> = own
                .iter()
                .zip(&all_earned)
                .map(|(own, &all)| {
                    earned(own)
                        .share_of(all)
                        .map_or(1.0, |earned| earned / share)
                })
                .collect();
            let (lowest, highest) = (
                relative[extremes(&relative).0],
                relative[extremes(&relative).1],
            );
            // Two standard errors of the conversions that its share of the spend would bring at the
            // average return.
            let noise = 2.0 * ((1.0 - share) / (share * min_conversions.max(1e-9))).sqrt();
            // One large order can move value alone, so the conversions must lean the same way.
            let leans = |sign: f64| {
                own.iter().zip(&all_conversions).all(|(own, &all)| {
                    sign * (own.conversions.share_of(all).unwrap_or(share) / share - 1.0)
                        > noise / 2.0
                })
            };
            let verdict = match (lowest > 1.0 + self.margin, highest < 1.0 - self.margin) {
                _ if follows_demand(channel) => Verdict::FollowsDemand,
                _ if own.len() < 2 => Verdict::OneModel,
                (true, _) if lowest > 1.0 + noise && leans(1.0) => Verdict::Above,
                (true, _) if lowest > 1.0 + noise => Verdict::ByValueAlone,
                (_, true) if highest < 1.0 - noise && leans(-1.0) => Verdict::Below,
                (_, true) if highest < 1.0 - noise => Verdict::ByValueAlone,
                (false, false) if lowest >= 1.0 - self.margin && highest <= 1.0 + self.margin => {
                    Verdict::NearAverage
                }
                (false, false) => Verdict::Disputed,
                _ => Verdict::TooFew,
            };
            let draw = |(relative, own): (&f64, &Credited)| {
                let spread =
                    (CREDIT_LOG_SD.powi(2) + own.conversions.to_f64().max(1.0).recip()).sqrt();
                let error: f64 = StandardNormal.sample(&mut random);
                relative * (spread * error).exp()
            };
            let marginal_returns = relative
                .iter()
                .zip(own)
                .cycle()
                .take(DRAWS)
                .map(draw)
                .collect();
            let relative_return = (lowest, highest);
            Move {
                channel: channel.clone(),
                spend,
                verdict,
                relative_return,
                marginal_returns,
                change: Money(0),
            }
        };
        let mut moves: Vec<Move> = credits.channels.iter().map(judge).collect();
        loop {
            self.shift(&mut moves);
            match least_likely(&moves) {
                Some((index, chance)) if chance < advice::MIN_CHANCE => {
                    moves[index].verdict = Verdict::Unlikely
                }
                _ => break,
            }
        }
        moves.sort_by_key(|own| std::cmp::Reverse((own.change.0 != 0, own.change, own.spend)));
        Ok(moves)
    }

    /// Sets each change: from the channels below the average to those above it, shared by spend.
    fn shift(&self, moves: &mut [Move]) {
        let side = |verdict: Verdict| {
            moves
                .iter()
                .map(|own| {
                    if own.verdict == verdict {
                        own.spend.to_f64()
                    } else {
                        0.0
                    }
                })
                .collect::<Vec<f64>>()
        };
        let (gaining, losing) = (side(Verdict::Above), side(Verdict::Below));
        let cents = (gaining.iter().sum::<f64>().min(losing.iter().sum())
            * self.most_change
            * 100.0
            + 1e-6) as i128;
        moves.iter_mut().for_each(|own| own.change = Money(0));
        if cents > 0 {
            for (own, (gained, lost)) in moves
                .iter_mut()
                .zip(money::split(cents, &gaining).zip(money::split(cents, &losing)))
            {
                own.change = Money((gained - lost) * CENT);
            }
        }
    }
}

/// The place of the move that is least likely to pay, and its chance.
fn least_likely(moves: &[Move]) -> Option<(usize, f64)> {
    let drawn = |own: &Move| {
        let spend = own.change.to_f64();
        advice::Move {
            spend,
            returns: own
                .marginal_returns
                .iter()
                .map(|marginal| marginal * spend)
                .collect(),
        }
    };
    let chances = advice::chances(&moves.iter().map(drawn).collect::<Vec<_>>(), None);
    chances
        .into_iter()
        .enumerate()
        .min_by(|a, b| a.1.total_cmp(&b.1))
}

fn fields() -> Vec<Field> {
    credit_fields()
        .into_iter()
        .chain([Field::new("spend", FieldType::Money)])
        .collect()
}

fn table(moves: &[Move]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("channel", moves.iter().map(|own| &own.channel)),
        money::column("spend", moves.iter().map(|own| Some(own.spend.0))),
        money::column("change", moves.iter().map(|own| Some(own.change.0))),
        money::column(
            "planned_spend",
            moves.iter().map(|own| Some((own.spend + own.change).0)),
        ),
        frame::text_column("verdict", moves.iter().map(|own| own.verdict.label())),
        frame::float_column(
            "lowest_relative_return",
            moves.iter().map(|own| own.relative_return.0),
        ),
        frame::float_column(
            "highest_relative_return",
            moves.iter().map(|own| own.relative_return.1),
        ),
    ])?)
}

fn describe(moves: &[Move], max_change: f64, currency: Option<&str>) -> Result<Findings> {
    let mut findings = Findings::default();
    if moves.is_empty() {
        return Ok(findings);
    }
    let side = |sign: i128| {
        let names: Vec<&String> = moves
            .iter()
            .filter(|own| own.change.0.signum() == sign)
            .map(|own| &own.channel)
            .collect();
        if names.len() > 4 {
            format!("{} channels", names.len())
        } else {
            list(names)
        }
    };
    match moves.iter().map(|own| own.change.max(Money(0))).sum() {
        Money(0) if moves.iter().any(|own| own.verdict == Verdict::Unlikely) => findings.headlines.push(format!("No budget move is suggested: the channels' returns are too close for one to pay with a chance of {}.", percent(advice::MIN_CHANCE))),
        Money(0) => findings.headlines.push("No budget move is suggested: the models do not all agree on both a channel to take from and one to give to.".into()),
        moved => findings.actions.push(format!("Every model supports moving {} from {} to {}. Try it as a test, since the next unit spent earns less than the average one.", moved.rounded(currency), side(-1), side(1))),
    }
    let following = moves
        .iter()
        .filter(|own| own.verdict == Verdict::FollowsDemand)
        .map(|own| own.channel.clone());
    findings
        .headlines
        .extend(advice::held_for_demand(following.collect(), "paths"));
    let caption = format!(
        "The total stays the same, and no channel changes by more than {}.{}",
        percent(max_change),
        showing(moves.len())
    );
    let mut chart = Chart::new(Kind::Table, "Budget moves", caption)
        .show(["channel", "verdict", "spend", "change"])
        .column("verdict", "Its return is", Format::Text)
        .column("spend", "Spend", Format::Money)
        .column("change", "Change", Format::Money);
    chart.channel = Some("channel".into());
    findings
        .exhibits
        .push(chart.draw(table(moves)?.head(Some(SHOWN_CHANNELS)))?);
    Ok(findings)
}

impl StageConfig for BudgetMoves {
    const NAME: &'static str = "budget_moves";
    const REVISION: u32 = 3;
    const EXAMPLE: &'static str = "input = \"channel_returns\"\nmost_change = 0.2";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table that the stage `channel_returns` writes.",
    )];
}

impl Stage for BudgetMoves {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let moves = self.moves(inputs.get("input")?)?;
        Ok(Outcome::new(
            table(&moves)?.lazy(),
            describe(&moves, self.most_change, context.currency.as_deref())?,
        ))
    }
}
