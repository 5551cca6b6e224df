//! The stage `targeting`.

use marketkit_core::prelude::*;
use marketkit_core::words::{figure, percent};

use super::held_out::{Estimate, HeldOut, Person};

/// In standard errors of the ranking.
const FIRM_EVIDENCE: f64 = 3.5;

/// Compares treating nobody, everyone, and those whose predicted gain is worth more than it costs.
///
/// Writes a row for each `policy`: "nobody", "everyone", and "targeted" where people are ranked.
/// For the test's people it has how many `people` are treated, their `share`, the `gain` over
/// treating nobody and the gain `over_everyone` (each with `_lower` and `_upper` at 95%),
/// `is_recommended`, and the `value` and `cost` used. Gains are measured from what happened in the
/// test, and not from the scores.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Targeting {
    /// What one outcome is worth, or for an amount, the margin on it. It is below 0 for an outcome
    /// to prevent, such as churn. Unset, gains are in the outcome's own units.
    value: Option<f64>,
    /// What it costs to treat one person. Unset, nothing.
    cost: f64,
}

#[derive(Clone, Copy)]
struct Policy {
    name: &'static str,
    people: usize,
    gain: Estimate,
    over_everyone: Estimate,
}

#[derive(Default)]
struct Policies {
    /// Nobody, everyone, and perhaps the targeted.
    all: Vec<Policy>,
    recommended: usize,
    /// The ranking only just passed its test, and of such rankings the lucky ones pass.
    is_marginal: bool,
}

impl Targeting {
    /// What one outcome is worth, or for an amount, the margin on it.
    pub fn value(self, value: f64) -> Self {
        Self {
            value: Some(value),
            ..self
        }
    }

    /// What it costs to treat one person.
    pub fn cost(self, cost: f64) -> Self {
        Self { cost, ..self }
    }

    /// The policies, for [`Scored::held_out`](crate::Scored::held_out).
    pub fn compare(&self, held_out: impl IntoFrame) -> Result<DataFrame> {
        self.table(&self.policies(HeldOut::read(held_out)?.as_ref())?)
    }

    fn check(&self) -> Result<()> {
        if self.value.is_some_and(|value| !value.is_normal()) {
            return Err(Error::usage("`value` must be a number other than 0")
                .fix("give what one outcome is worth, such as 40")
                .about("value"));
        }
        if !(self.cost >= 0.0 && self.cost.is_finite()) {
            return Err(Error::usage("`cost` must be 0 or more")
                .fix("give what it costs to treat one person, such as 0.5")
                .about("cost"));
        }
        Ok(())
    }

    fn policies(&self, test: Option<&HeldOut>) -> Result<Policies> {
        self.check()?;
        let Some(test) = test else {
            return Ok(Policies::default());
        };
        if self.cost > 0.0 && self.value.is_none() && test.is_yes_or_no() {
            return Err(Error::usage(
                "a cost cannot be weighed against a yes or no whose worth is unknown",
            )
            .fix("give what one outcome is worth, as in `marketkit set value=40`")
            .about("cost"));
        }
        let net = |gain: f64| self.value.unwrap_or(1.0) * gain - self.cost;
        let policy = |name: &'static str, treats: &dyn Fn(&Person) -> bool| {
            let sum = |treated: f64, others: f64| {
                let terms = test.people.iter().zip(&test.gains);
                Estimate::sum(
                    terms
                        .map(|(own, &gain)| net(gain) * if treats(own) { treated } else { others }),
                )
            };
            Policy {
                name,
                people: test.people.iter().filter(|person| treats(person)).count(),
                gain: sum(1.0, 0.0),
                over_everyone: sum(0.0, -1.0),
            }
        };
        let mut all = vec![policy("nobody", &|_| false), policy("everyone", &|_| true)];
        if test.is_ranked() {
            all.push(policy("targeted", &|own| {
                own.score.is_some_and(|score| net(score) > 0.0)
            }));
        }
        // Targeting is preferred unless it is clearly worse: taking the higher of two close
        // estimates would follow their noise.
        let pays = |own: &Policy| own.gain.lower() > 0.0 && own.over_everyone.upper() >= 0.0;
        let recommended = all.iter().rposition(pays).unwrap_or(0);
        Ok(Policies {
            all,
            recommended,
            is_marginal: test.is_ranked() && test.evidence() < FIRM_EVIDENCE,
        })
    }

    fn table(
        &self,
        Policies {
            all, recommended, ..
        }: &Policies,
    ) -> Result<DataFrame> {
        let mut columns = vec![
            frame::text_column("policy", all.iter().map(|own| own.name)),
            frame::integer_column("people", all.iter().map(|own| own.people as i64)),
            frame::float_column(
                "share",
                all.iter()
                    .map(|own| own.people as f64 / all[1].people as f64),
            ),
        ];
        columns.extend(Estimate::columns("gain", all.iter().map(|own| own.gain)));
        columns.extend(Estimate::columns(
            "over_everyone",
            all.iter().map(|own| own.over_everyone),
        ));
        columns.extend([
            frame::flag_column(
                "is_recommended",
                (0..all.len()).map(|own| own == *recommended),
            ),
            frame::float_column("value", vec![self.value.unwrap_or(1.0); all.len()]),
            frame::float_column("cost", vec![self.cost; all.len()]),
        ]);
        Ok(DataFrame::new_infer_height(columns)?)
    }

    fn describe(&self, policies: &Policies, table: &DataFrame) -> Result<Findings> {
        let Some(everyone) = policies.all.get(1) else {
            return Ok(Findings::default());
        };
        let is_money = self.cost > 0.0 || self.value.is_some_and(|value| value.abs() != 1.0);
        let brings = |gain: Estimate| match self.value {
            _ if is_money => format!("earns {}", gain.in_words()),
            Some(..0.0) => format!("lowers the outcome by {}", gain.in_words()),
            _ => format!("raises the outcome by {}", gain.in_words()),
        };
        let share = |own: &Policy| percent(own.people as f64 / everyone.people as f64);
        let mut headline = format!(
            "Treating all {} {}.",
            words::people(everyone.people),
            brings(everyone.gain)
        );
        match policies.all.get(2) {
            None => {}
            Some(own) if own.people == 0 => {
                headline += " Nobody's predicted gain is worth the cost."
            }
            Some(own) if own.people == everyone.people => {
                headline += " Everyone's predicted gain is worth the cost."
            }
            Some(own) => {
                headline += &format!(
                    " Treating only the {} who are worth it {}, which is {}.",
                    share(own),
                    brings(own.gain),
                    match own.over_everyone {
                        more if more.lower() > 0.0 => format!("{} more", more.in_words()),
                        more if more.upper() < 0.0 => "clearly less".into(),
                        _ => "not clearly more or less".to_owned(),
                    }
                );
            }
        }
        let chosen = &policies.all[policies.recommended];
        let mut action = match chosen.people {
            0 if policies.all.iter().all(|own| own.gain.upper() <= 0.0) => {
                "Do not send this campaign again: it does not pay.".to_owned()
            }
            0 => "Test this campaign on more people before you send it again: this test is too weak to tell whether it pays.".into(),
            people if people == everyone.people => "Treat everyone, and keep a random holdout.".into(),
            _ => format!(
                "Treat those whose uplift is {} {}, about {} of people like these, and keep a random holdout.",
                if self.value.is_some_and(|value| value < 0.0) { "below" } else { "above" },
                figure(self.cost / self.value.unwrap_or(1.0)),
                share(chosen)
            ),
        };
        if self.cost == 0.0 && chosen.people > 0 {
            action += " That takes the campaign to be free: set `cost` and `value` to weigh it.";
        }
        let format = if is_money {
            Format::Money
        } else {
            Format::Number
        };
        let caption = "Against treating nobody, if all the test's people got this policy. With 95% intervals.";
        let figures = Chart::new(
            Kind::Kpi,
            format!(
                "Gain from treating {}",
                if chosen.people < everyone.people {
                    "the chosen"
                } else {
                    "everyone"
                }
            ),
            "On the test's people",
        )
        .show(["gain"])
        .interval("gain_lower", "gain_upper")
        .column("gain", "Gain", format);
        let bars = Chart::new(Kind::Bar, "What each policy gains", caption)
            .plot("policy", ["gain"])
            .interval("gain_lower", "gain_upper")
            .details(["people"])
            .column("gain", "Gain", format)
            .column("people", "People treated", Format::Integer);
        let mut exhibits = Vec::new();
        if chosen.people > 0 {
            let row = table.slice(policies.recommended as i64, 1);
            let reach = Chart::new(Kind::Kpi, "Share to treat", "")
                .show(["share"])
                .column("share", "Share to treat", Format::Percent);
            exhibits.extend([figures.draw(&row)?, reach.draw(&row)?]);
        }
        exhibits.push(bars.draw(table.slice(1, 2))?);
        Ok(Findings {
            headlines: vec![headline],
            actions: vec![action],
            warnings: Vec::from_iter(policies.is_marginal.then(|| {
                "The ranking only just passed its test, so targeting will likely gain less than it did here.".into()
            })),
            exhibits,
            ..Findings::default()
        })
    }
}

impl StageConfig for Targeting {
    const NAME: &'static str = "targeting";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"held_out_scores\"\nvalue = 40\ncost = 2";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The `held_out` table of an `uplift` step.",
    )];
}

impl Stage for Targeting {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", HeldOut::fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let policies = self.policies(HeldOut::read(inputs.get("input")?)?.as_ref())?;
        let table = self.table(&policies)?;
        let findings = self.describe(&policies, &table)?;
        Ok(Outcome::new(table.lazy(), findings))
    }
}
