//! The stage `audiences`: who is in each audience, and who is held out.

use marketkit_core::Lookup;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use sha2::{Digest, Sha256};

use crate::behaviour::{self, Behaviour};
use crate::sizes::{Size, Sizes, Tally};
use crate::{Rule, consent, lookup};

const MAX_AUDIENCES: usize = 200;

const PEOPLE: &str = "#people";
const EVENTS: &str = "#events";
const MEMBERS: &str = "#members";
const TALLIES: &str = "#tallies";

/// Those for whom a rule is true.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Audience {
    /// Lower-case letters, digits and `_`.
    pub name: String,
    /// The rule.
    pub when: Rule,
}

/// Puts people who may be contacted into audiences by rules, and holds a share of them out.
///
/// Writes `audience`, `customer_id` and `is_holdout`. Someone for whom a rule is unknown is not in
/// its audience.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Audiences {
    /// The audiences.
    audiences: Vec<Audience>,
    /// Tables with a row for each `customer_id`, in which rules find the columns that `input`
    /// lacks. Those of other jobs are found without being listed.
    #[serde(default)]
    with: Vec<String>,
    /// The share of all people who get nothing, so that lift can be measured.
    #[serde(default = "holdout")]
    holdout: f64,
    /// Another text holds other people out.
    #[serde(default)]
    salt: String,
    #[serde(skip)]
    timezone: Tz,
}

fn holdout() -> f64 {
    0.1
}

impl Default for Audiences {
    fn default() -> Self {
        Self::new()
    }
}

impl Audiences {
    /// None yet, with a tenth of all people held out, in UTC.
    pub fn new() -> Self {
        Self {
            audiences: Vec::new(),
            with: Vec::new(),
            holdout: holdout(),
            salt: String::new(),
            timezone: Tz::UTC,
        }
    }

    /// Adds one.
    pub fn audience(mut self, name: &str, when: Rule) -> Self {
        self.audiences.push(Audience {
            name: name.into(),
            when,
        });
        self
    }

    /// The share of the people who get nothing.
    pub fn holdout(self, holdout: f64) -> Self {
        Self { holdout, ..self }
    }

    /// The zone of days.
    pub fn timezone(self, timezone: Tz) -> Self {
        Self { timezone, ..self }
    }

    /// `audience`, `customer_id` and `is_holdout`. `people` has a row for each `customer_id`, and
    /// `events` has `customer_id`, `occurred_at` and `event`. A rule that names an event which
    /// nobody has had gets no members. This call knows nothing of consent.
    pub fn members(
        &self,
        people: impl IntoFrame,
        events: Option<LazyFrame>,
        as_of: NaiveDate,
    ) -> Result<DataFrame> {
        let people = people.into_plan();
        require_fields(&frame::schema_of(&people)?, &self.fields()?)?;
        let people = typed_people(people)?;
        let events = self.typed_events(events, self.timezone)?;
        let (members, tally) = self.assign(people, events, None, as_of, self.timezone)?;
        frame::collect(Sizes::new(&self.audiences, vec![tally]).without_faulty(members.lazy()))
    }

    /// By the SHA-256 of the salt and the id, so that it never changes, and a larger holdout
    /// contains a smaller one.
    pub fn is_held_out(&self, customer_id: &str) -> bool {
        let hash = Sha256::new()
            .chain_update(&self.salt)
            .chain_update(customer_id)
            .finalize();
        f64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]))
            < self.holdout * 2_f64.powi(32)
    }

    fn fields(&self) -> Result<Vec<Field>> {
        if !(0.0..1.0).contains(&self.holdout) {
            return Err(Error::not_a_share("holdout"));
        }
        if self.audiences.len() > MAX_AUDIENCES {
            return Err(Error::usage(format!(
                "there are more than {MAX_AUDIENCES} audiences, the limit"
            ))
            .fix("use several steps")
            .about("audiences"));
        }
        let mut fields = vec![id_field()];
        let mut names = PlHashSet::new();
        for (index, Audience { name, when }) in self.audiences.iter().enumerate() {
            let here = |error: Error| error.about(index).about("audiences");
            if name.is_empty()
                || !name
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
                || !names.insert(name)
            {
                let error = Error::usage(format!(
                    "the audience name {} is invalid or already taken",
                    words::quoted(name)
                ));
                return Err(here(error.fix(
                    "give each its own name, of lower-case letters, digits and `_`",
                )));
            }
            fields.extend(
                when.fields()
                    .map_err(here)?
                    .into_iter()
                    .map(|field| field.named_by("audiences")),
            );
        }
        Ok(fields)
    }

    /// Those that the rules test, each once.
    fn columns(&self) -> Vec<String> {
        let fields = self.fields().unwrap_or_default();
        let names: PlIndexSet<String> = fields.into_iter().map(|field| field.name).collect();
        names.into_iter().collect()
    }

    fn typed_events(&self, events: Option<LazyFrame>, timezone: Tz) -> Result<LazyFrame> {
        let asks = self
            .audiences
            .iter()
            .position(|audience| audience.when.events().next().is_some());
        if let (Some(index), None) = (asks, &events) {
            return Err(Error::usage("`did` needs a table of events")
                .fix("name one in `events`")
                .about(index)
                .about("audiences"));
        }
        behaviour::typed_or_empty(events, &behaviour::fields(), timezone)
    }

    /// The members among `people`, by audience and then by id. Each person's rows depend on nobody
    /// else's.
    fn assign(
        &self,
        people: LazyFrame,
        events: LazyFrame,
        consent: Option<LazyFrame>,
        as_of: NaiveDate,
        timezone: Tz,
    ) -> Result<(DataFrame, Tally)> {
        let people = frame::collect(people)?.sort(["customer_id"], Default::default())?;
        let ids = frame::texts(&people, "customer_id")?;
        let id = |row: usize| ids[row].unwrap_or_default();
        if let Some(row) = ids.windows(2).position(|pair| pair[0] == pair[1]) {
            return Err(Error::failed(format!(
                "the customer {} has two rows",
                words::quoted(id(row))
            ))
            .fix("keep one row for each person")
            .about("input"));
        }
        let behaviour = Behaviour::read(events, &ids, as_of, timezone)?;
        let is_allowed = match consent {
            Some(consent) => consent::allows(consent, "may_contact", &ids)?,
            None => vec![true; ids.len()],
        };

        let mut members: Vec<Vec<usize>> = Vec::new();
        let mut is_holdout = Vec::new();
        let mut sizes = Vec::new();
        for audience in &self.audiences {
            let mut size = Size::default();
            let mut rows = Vec::new();
            for (row, truth) in audience
                .when
                .holds(&people, &behaviour)?
                .into_iter()
                .enumerate()
            {
                match truth {
                    None => size.unknown += 1,
                    Some(false) => {}
                    Some(true) if !is_allowed[row] => size.suppressed += 1,
                    Some(true) => {
                        let is_held_out = self.is_held_out(id(row));
                        size.held_out += usize::from(is_held_out);
                        size.reachable += usize::from(!is_held_out);
                        is_holdout.push(is_held_out);
                        rows.push(row);
                    }
                }
            }
            sizes.push(size);
            members.push(rows);
        }
        let names = self
            .audiences
            .iter()
            .zip(&members)
            .flat_map(|(own, rows)| rows.iter().map(|_| &own.name));
        let table = DataFrame::new_infer_height(vec![
            frame::text_column("audience", names),
            frame::text_column("customer_id", members.iter().flatten().map(|&row| id(row))),
            frame::flag_column("is_holdout", is_holdout),
        ])?;
        let event_names =
            behaviour.names_for(self.audiences.iter().flat_map(|own| own.when.events()));
        Ok((table, Tally::new(ids.len(), sizes, &members, event_names)))
    }
}

fn id_field() -> Field {
    Field::new(lookup::KEY, FieldType::Id)
}

fn typed_people(people: LazyFrame) -> Result<LazyFrame> {
    require_fields(&frame::schema_of(&people)?, &[id_field()])?;
    Ok(people
        .with_column(col("customer_id").cast(DataType::String))
        .filter(col("customer_id").is_not_null()))
}

/// The pass's table for one of `with`.
fn offered_by(table: &str) -> String {
    format!("#with {table}")
}

impl StageConfig for Audiences {
    const NAME: &'static str = "audiences";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "contacts"
consent = "consent"
events = "events"
audiences = [
  { name = "abroad", when = { not = { column = "country", one_of = ["US"] } } },
  { name = "hesitant", when = { any = [{ did = "view", at_least = 3, within = "60d" }, { did = "cart", then_not = "purchase" }] } },
]
sizes = "audience_sizes"
overlaps = "audience_overlaps""#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "A row for each `customer_id`, with the columns that the rules test.",
        ),
        TableParameter::input(
            "consent",
            "The table of a `consent` step. Whoever it does not allow is in no audience.",
        ),
        TableParameter::optional(
            "events",
            "For `did`: a table of `customer_id`, `occurred_at` and `event`.",
        ),
        TableParameter::output(
            "sizes",
            "A table to write each `audience` to, with the people who are `matched`, of them `barred`, `held_out` and `reachable`, and the `unknown`.",
        ),
        TableParameter::output(
            "overlaps",
            "A table to write each pair to that shares members: `audience`, `other`, `people`, and their `share` of the first.",
        ),
    ];
}

impl Stage for Audiences {
    fn inputs(&self) -> Result<Vec<Input>> {
        let tested = self.fields()?;
        // Any one table may lack a column, so `lookup::require` checks them once they are joined.
        let fields = |table: &str| {
            let own = tested
                .iter()
                .filter(|field| field.name != lookup::KEY)
                .map(|field| Field::any(lookup::column_in(table, &field.name)).optional());
            [id_field()].into_iter().chain(own).collect()
        };
        let others = self
            .with
            .iter()
            .map(|table| Input::new("with", table, fields(table)));
        let own = [
            Input::of("input", fields("input")),
            consent::input(),
            Input::of("events", behaviour::fields()),
        ];
        Ok(own.into_iter().chain(others).collect())
    }

    fn properties(&self) -> Properties {
        Properties {
            lookup: Some(Lookup {
                parameter: "with",
                key: lookup::KEY,
                columns: self.columns(),
            }),
            ..Properties::time_dependent()
        }
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        // Ids become text first, so that all tables are split alike.
        let people = Pass::new(Scope::Row, |tables, _| {
            Ok(Tables::of([(PEOPLE, typed_people(tables.get("input")?)?)]))
        });
        let events = Pass::new(Scope::Row, |tables, context| {
            Ok(Tables::of([(
                EVENTS,
                self.typed_events(tables.optional("events"), context.timezone)?,
            )]))
        });
        let others = self.with.iter().map(|table| {
            let offer = Pass::new(Scope::Row, move |tables, _| {
                let rows = lookup::offered(table, tables.get(table)?, &self.columns())?;
                Ok(Tables::of([(offered_by(table).as_str(), rows)]))
            });
            offer.over(table, 0)
        });
        let assign = Pass::new(Scope::key("customer_id"), |tables, context| {
            let mut people = tables.get(PEOPLE)?;
            for table in &self.with {
                people = lookup::joined(people, table, tables.get(&offered_by(table))?)?;
            }
            lookup::require(&frame::schema_of(&people)?, &self.fields()?)?;
            let consent = Some(tables.get("consent")?);
            let as_of = context.as_of().unwrap_or_default();
            let (members, tally) = self.assign(
                people,
                tables.get(EVENTS)?,
                consent,
                as_of,
                context.timezone,
            )?;
            Ok(Tables::of([
                (MEMBERS, members.lazy()),
                (TALLIES, note(&tally)?),
            ]))
        });
        let assign = assign
            .over(PEOPLE, 400)
            .over(EVENTS, 112)
            .over("consent", 52);
        let assign = self
            .with
            .iter()
            .fold(assign, |pass, table| pass.over(&offered_by(table), 100));
        [people.over("input", 0), events.over("events", 0)]
            .into_iter()
            .chain(others)
            .chain([assign])
            .collect()
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let sizes = Sizes::new(&self.audiences, inputs.notes(TALLIES)?);
        Ok(Outcome::new(
            sizes.without_faulty(inputs.get(MEMBERS)?),
            sizes.describe()?,
        )
        .with_side("sizes", sizes.table()?.lazy())
        .with_side("overlaps", sizes.overlap_table()?.lazy()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Span;

    #[test]
    fn a_missing_value_is_unknown_and_events_count_within_their_days() {
        let day = |day| NaiveDate::from_ymd_opt(2025, 3, day).unwrap();
        let people =
            df!("customer_id" => ["a", "b", "c"], "age" => [Some(20), Some(50), None], "land" => ["DE", "fr", "de "])
                .unwrap();
        let events = df!(
        "customer_id" => ["a", "a", "a", "b", "b", "b", "c"],
        "occurred_at" => [21, 22, 23, 20, 21, 22, 31].map(day),
        "event" => ["Add to cart", "add_to_cart", "purchase", "add_to_cart", "purchase", "add_to_cart", "add_to_cart"],
    )
    .unwrap();
        let members = |rule: Rule| {
            let members = Audiences::new()
                .audience("x", rule)
                .members(&people, Some(events.clone().lazy()), day(30))
                .unwrap();
            frame::texts(&members, "customer_id")
                .unwrap()
                .into_iter()
                .flatten()
                .collect::<String>()
        };
        let (young, german) = (
            || Rule::at_most("age", 30.0),
            || Rule::one_of("land", ["de"]),
        );
        assert_eq!([members(young()), members(!young())], ["a", "b"]);
        assert_eq!(
            [
                members(Rule::any([young(), german()])),
                members(Rule::all([young(), german()]))
            ],
            ["ac", "a"]
        );
        assert_eq!(members(!Rule::all([young(), !german()])), "abc");
        let carts = |times, days| Rule::did("add to cart", times, Span::days(days));
        assert_eq!(
            [
                members(carts(2, 10)),
                members(carts(2, 11)),
                members(!carts(1, 10))
            ],
            ["a", "ab", "c"]
        );
        assert_eq!(members(carts(1, 30).then_not("purchase")), "b");
        assert_eq!(members(carts(1, 30).then_not("purchse")), "");
        let error = Audiences::new()
            .audience("x", carts(1, 30))
            .members(&people, None, day(30))
            .unwrap_err();
        assert_eq!(error.cause, "`did` needs a table of events");
    }
}
