//! The stage `consent`: who may be contacted: those who have said yes, and have not opted out.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_contacts::devices::CUSTOMER;
use marketkit_contacts::normalise::default_country;
use marketkit_contacts::{
    Arrivals, Evidence, HashKey, IdColumns, Identifier, KEY_COLUMN, OptOuts, Reason, Record, Role,
    Table, Unread, names_an_opt_out, people_of,
};
use marketkit_core::consent::ConsentRules;
use marketkit_core::lineage::{self, ColumnLineage, Lineage, Subject};
use marketkit_core::prelude::*;

mod shards;

const NO_CONSENT: &str = "no consent on record";
/// Their ids, addresses and phones with the hashes of those, here and in one table of records.
const BYTES_PER_PERSON: u32 = 800;

/// Decides who may be contacted. Contact needs a yes, and an opt-out outweighs it. With this step,
/// the project records every opt-out, and no export has those people.
///
/// Writes `customer_id`, `may_contact`, `may_phone` and the `reason` why not. Rows that share an id
/// or an address are one person.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Consent {
    /// Tables with one of those columns, whose columns of consent and of opt-outs count. They are
    /// known by their names.
    records: Vec<String>,
    /// Tables of people who must not be contacted, by `customer_id`, `email` or `phone`, plain or
    /// hashed.
    lists: Vec<String>,
    /// More columns in which only a yes allows contact.
    consent_columns: Vec<String>,
    /// Takes everyone who has not said no to have said yes. The report says so.
    assume_consent: bool,
    /// Goes on where no column records consent. Nobody may then be contacted, and `barred` has only
    /// those who have opted out.
    allow_unrecorded: bool,
    /// More columns in which anything but a no forbids it.
    opt_out_columns: Vec<String>,
    /// Columns that are neither, despite their names.
    ignore: Vec<String>,
    /// The country of people who have none, such as "US", for their phones.
    country: Option<String>,
    /// The tables of a library call.
    #[serde(skip)]
    given: Vec<NamedTable>,
}

#[derive(Clone)]
struct NamedTable {
    name: String,
    rows: LazyFrame,
    role: Role,
    /// See [`Table::turned`].
    turned: Vec<String>,
}

impl NamedTable {
    fn whole(name: &str, rows: LazyFrame, role: Role) -> Self {
        Self {
            name: name.into(),
            rows,
            role,
            turned: Vec::new(),
        }
    }
}

/// What [`Consent`] decides.
#[derive(Clone, Debug)]
pub struct Permissions {
    /// `customer_id`, `may_contact`, `may_phone`, and the `reason` why not.
    pub people: DataFrame,
    /// `contact` and `reason`: each id, address and phone that must be in no export.
    pub suppressed: DataFrame,
    reading: Reading,
}

/// What was found in reading the tables.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Reading {
    /// The columns that were read as consent or as opt-outs.
    columns: BTreeSet<String>,
    /// No column records consent, and it is not assumed.
    is_unrecorded: bool,
    unread: Unread,
}

impl Reading {
    fn require_readable_lists(&self) -> Result<()> {
        (self.unread.require_none()).map_err(|error| error.about("lists"))
    }
}

impl Consent {
    /// Nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A table with any of `customer_id`, `email` and `phone`. Columns of consent and of opt-outs
    /// are known by their names. With `ordered_at`, only a customer's latest answer counts.
    pub fn records(self, table: impl IntoFrame) -> Self {
        self.with(table.into_plan(), Role::Records)
    }

    /// A table with any of those three columns, of people who must not be contacted. Addresses and
    /// phones may be hashed.
    pub fn suppress(self, table: impl IntoFrame) -> Self {
        self.with(table.into_plan(), Role::List)
    }

    fn with(mut self, table: LazyFrame, role: Role) -> Self {
        let name = format!("table {}", self.given.len() + 1);
        self.given.push(NamedTable::whole(&name, table, role));
        self
    }

    /// Takes everyone who has not said no to have said yes.
    pub fn assumed(mut self) -> Self {
        self.assume_consent = true;
        self
    }

    /// For each `customer_id` of `people`, whose own columns count as records. Contact needs a yes,
    /// so without any column of consent this is an error.
    pub fn decide(&self, people: impl IntoFrame) -> Result<Permissions> {
        let people = people.into_plan();
        let tables = self.checked(&people, self.given.clone(), false)?;
        let permissions = self.permissions(people, &tables, None)?;
        permissions.reading.require_readable_lists()?;
        Ok(permissions)
    }

    fn rules(&self) -> Result<ConsentRules> {
        if let Some(name) = (self.consent_columns.iter()).find(|name| names_an_opt_out(name)) {
            let cause = format!(
                "{} records who said no, so a yes in it is no consent",
                words::quoted(name)
            );
            return Err(Error::usage(cause)
                .fix("it counts as an opt-out as it is; name the column in which people said yes, or if everyone else has agreed, use `consent=assumed` (`assume_consent = true` in a step)")
                .about("consent_columns"));
        }
        Ok(ConsentRules {
            records: self.records.clone(),
            lists: self.lists.clone(),
            consent_columns: self.consent_columns.clone(),
            opt_out_columns: self.opt_out_columns.clone(),
            ignore: self.ignore.clone(),
            is_assumed: self.assume_consent,
            country: default_country(self.country.as_deref())?,
        })
    }

    /// All tables to read. A table about nobody, or a misspelt column, would let people be contacted
    /// who have said no.
    fn checked(
        &self,
        people: &LazyFrame,
        mut tables: Vec<NamedTable>,
        is_in_project: bool,
    ) -> Result<Vec<NamedTable>> {
        require_fields(&frame::schema_of(people)?, &people_fields())?;
        // A project has taken in the answers in all its sources. Without one, nobody else reads these.
        tables.extend(
            (!is_in_project).then(|| NamedTable::whole("input", people.clone(), Role::Records)),
        );
        let mut known = Vec::new();
        for NamedTable {
            name, rows, role, ..
        } in &tables
        {
            let schema = frame::schema_of(rows)?;
            if subjects(&schema).0.is_empty() {
                return Err(
                    Error::usage(format!("`{name}` does not say whom it is about"))
                        .fix("give it `customer_id`, `email` or `phone`")
                        .about(if *role == Role::List {
                            "lists"
                        } else {
                            "records"
                        }),
                );
            }
            if *role == Role::Records {
                known.extend(schema.iter_names().cloned());
            }
        }
        for (parameter, names) in [
            ("consent_columns", &self.consent_columns),
            ("opt_out_columns", &self.opt_out_columns),
        ] {
            if let Some(name) = names
                .iter()
                .find(|name| !known.iter().any(|column| words::is_named(name, column)))
            {
                return Err(
                    Error::usage(format!("no table in `records` has the column `{name}`"))
                        .fix(words::suggest(name, &known))
                        .about(parameter),
                );
            }
        }
        Ok(tables)
    }

    /// A step's tables, and the opt-outs that its project has recorded.
    fn of_step(
        &self,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<(Vec<NamedTable>, Option<OptOuts>)> {
        let table =
            |(_, name, role): (_, &String, _)| Ok(NamedTable::whole(name, inputs.get(name)?, role));
        let tables = self.tables().map(table).collect::<Result<_>>()?;
        let recorded = context.opt_outs.as_ref().map(OptOuts::from_stored);
        let tables = self.checked(&inputs.get("input")?, tables, recorded.is_some())?;
        Ok((tables, recorded.transpose()?))
    }

    /// `recorded` are a project's own opt-outs, which have already taken the answers in `tables`
    /// in.
    fn permissions(
        &self,
        people: LazyFrame,
        tables: &[NamedTable],
        recorded: Option<OptOuts>,
    ) -> Result<Permissions> {
        let people = &frame::collect(people.filter(col(CUSTOMER).is_not_null()))?;
        let mut evidence = Evidence::new(self.rules()?);
        evidence.add_people(people, &subjects(people.schema()))?;
        // Rows in memory have no time of their own, so they come after every date in them.
        let arrivals = Arrivals {
            between: (i64::MAX, i64::MAX),
            ..Arrivals::default()
        };
        for NamedTable {
            name,
            rows,
            role,
            turned,
        } in tables
        {
            let columns = subjects(&frame::schema_of(rows)?);
            evidence.read(&Table {
                name,
                rows: rows.clone(),
                columns: &columns,
                role: *role,
                event_time: None,
                arrivals: &arrivals,
                turned,
            })?;
        }
        let is_unrecorded = evidence.consent_columns.is_empty() && !self.assume_consent;
        // Whether a status is one of consent shows only in its values.
        if is_unrecorded && !self.allow_unrecorded && (people.height() > 0 || !evidence.has_status)
        {
            return Err(no_consent(&evidence));
        }
        if recorded.is_some() {
            evidence.forget_answers();
        }
        let mut opt_outs = recorded.unwrap_or_else(|| OptOuts::new(HashKey::default()));
        opt_outs.take_in(&evidence);

        let records = &evidence.records;
        let consents = pooled(records);
        let reason = |index: usize| {
            let lacks_consent = !self.assume_consent && !consents[index].0;
            opt_outs
                .reason(&records[index].keys)
                .map(Reason::text)
                .or(lacks_consent.then_some(NO_CONSENT))
        };
        let reasons: Vec<Option<&str>> = (0..records.len()).map(reason).collect();
        let suppressed = records
            .iter()
            .zip(&reasons)
            .filter_map(|(record, reason)| Some((record, (*reason)?)))
            .filter(|(_, reason)| !is_unrecorded || *reason != NO_CONSENT);
        let mut suppressed: Vec<(&String, &str)> = suppressed
            .flat_map(|(record, reason)| record.keys.all().map(move |key| (key, reason)))
            .collect();
        suppressed.sort_unstable();
        suppressed.dedup_by_key(|own| own.0);
        let may_phone = |index: usize| {
            let keys = &records[index].keys;
            let is_suppressed =
                |phone: &String| suppressed.binary_search_by_key(&phone, |own| own.0).is_ok();
            let consents = consents[index].1 || evidence.phone_consent_columns.is_empty();
            reasons[index].is_none()
                && consents
                && !opt_outs.suppresses_phone(keys)
                && !keys.shared.iter().any(is_suppressed)
        };

        let own = &reasons[..people.height()];
        let columns = [
            &evidence.consent_columns,
            &evidence.phone_consent_columns,
            &evidence.opt_out_columns,
        ];
        Ok(Permissions {
            people: DataFrame::new_infer_height(vec![
                people.column(CUSTOMER)?.cast(&DataType::String)?,
                frame::flag_column("may_contact", own.iter().map(Option::is_none)),
                frame::flag_column("may_phone", (0..own.len()).map(may_phone)),
                frame::optional_text_column("reason", own.iter().copied()),
            ])?,
            suppressed: DataFrame::new_infer_height(vec![
                frame::text_column(KEY_COLUMN, suppressed.iter().map(|own| own.0)),
                frame::text_column("reason", suppressed.iter().map(|own| own.1)),
            ])?,
            reading: Reading {
                columns: columns.into_iter().flatten().cloned().collect(),
                is_unrecorded,
                unread: evidence.unread.clone(),
            },
        })
    }

    /// Each table in `records` and `lists`, with that parameter.
    fn tables(&self) -> impl Iterator<Item = (&'static str, &String, Role)> {
        let records = self
            .records
            .iter()
            .map(|name| ("records", name, Role::Records));
        records.chain(self.lists.iter().map(|name| ("lists", name, Role::List)))
    }

    fn describe(&self, people: LazyFrame, reading: &Reading) -> Result<Findings> {
        let Reading {
            columns,
            is_unrecorded,
            ..
        } = reading;
        let counts = people
            .group_by([col("reason")])
            .agg([len().cast(DataType::Int64)]);
        let counts = frame::collect(counts)?;
        let rows = Vec::from_iter(counts.column("len")?.i64()?.into_no_null_iter());
        let reasons = frame::texts(&counts, "reason")?.into_iter().zip(&rows);
        let reasons =
            BTreeMap::from_iter(reasons.filter_map(|own| Some((own.0?, *own.1 as usize))));
        let mut findings = Findings::default();
        let (suppressed, all) = (
            reasons.values().sum::<usize>(),
            rows.iter().sum::<i64>() as usize,
        );
        let read = if columns.is_empty() {
            String::new()
        } else {
            format!(" The columns read are {}.", words::list(columns))
        };
        let of_files = if reasons.contains_key(Reason::Listed.text()) {
            " A file with a name such as unsubscribed.csv counts as a suppression list; if it is none, rename it, and drop its opt-outs with `marketkit opt-in --from TABLE`."
        } else {
            ""
        };
        let reasons = reasons
            .iter()
            .map(|(reason, count)| format!("{reason} ({})", words::thousands(count)));
        let others = if suppressed == 0 {
            String::new()
        } else {
            format!(" Left out of every export: {}.", words::list(reasons))
        };
        match () {
            () if all == 0 => {}
            () if *is_unrecorded => findings.warnings.push(format!("No column records consent, so the lists of people to contact are empty.{read} Name the column in which people said yes with `marketkit set consent=COLUMN`, or if all who have not said no have agreed, `consent=assumed`.")),
            () if suppressed == all => findings.warnings.push(format!("Nobody may be contacted.{others}{of_files}{read} If a column is about something else, name it in `ignore`, and drop its opt-outs with `marketkit opt-in --from TABLE.COLUMN`.")),
            () => findings.headlines.push(format!("Of {}, {} may be contacted.{others}{read}", words::people(all), words::thousands(all - suppressed))),
        }
        if self.assume_consent {
            findings
                .warnings
                .push("Consent is assumed, not recorded: everyone who has not said no counts as reachable.".into());
        }
        Ok(findings)
    }
}

impl StageConfig for Consent {
    const NAME: &'static str = "consent";
    const REVISION: u32 = 3;
    const EXAMPLE: &'static str = "input = \"contacts\"\nrecords = [\"contacts\"]\nlists = [\"suppressions\"]\nbarred = \"do_not_contact\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "A row for each `customer_id`, with `email` and `phone` where they are known.",
        ),
        TableParameter::output(
            "barred",
            "A table to write each suppressed `contact` to, with the `reason`. Name it in the job's `suppresses`, and exports also leave out those who have not said yes.",
        ),
    ];
}

impl Stage for Consent {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.rules()?;
        let mut inputs = vec![Input::of("input", people_fields()).holding(BYTES_PER_PERSON)];
        inputs.extend(
            self.tables()
                .map(|(parameter, table, _)| Input::new(parameter, table, Vec::new())),
        );
        Ok(inputs)
    }

    fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        outputs: Outputs<Schema>,
        _: &Context,
    ) -> Result<Outputs<Lineage>> {
        let of_table = |table: &Lineage| {
            Vec::from_iter(
                subjects(&table.schema)
                    .0
                    .keys()
                    .map(|name| table.column(name)),
            )
        };
        let contacts =
            ColumnLineage::one_of(&inputs.0.values().flat_map(of_table).collect::<Vec<_>>())
                .reformatted();
        let mut tables = lineage::by_name(self, inputs, outputs)?;
        for (_, suppressed) in &mut tables.side {
            suppressed.set(
                KEY_COLUMN,
                ColumnLineage {
                    subject: Subject::Always,
                    ..contacts.clone()
                },
            );
        }
        Ok(tables)
    }

    fn properties(&self) -> Properties {
        Properties {
            consent: self.rules().ok(),
            ..Properties::default()
        }
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        self.in_circles().into()
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (people, suppressed, reading) = match shards::gathered(inputs)? {
            Some(gathered) => gathered,
            None => {
                let (tables, recorded) = self.of_step(inputs, context)?;
                let all = self.permissions(inputs.get("input")?, &tables, recorded)?;
                (all.people.lazy(), all.suppressed.lazy(), all.reading)
            }
        };
        reading.require_readable_lists()?;
        let findings = self.describe(people.clone(), &reading)?;
        Ok(Outcome::new(people, findings).with_side("barred", suppressed))
    }
}

fn people_fields() -> Vec<Field> {
    vec![Field::new(CUSTOMER, FieldType::Id)]
}

/// A table's customer id or else its `person_id`, and its addresses and phones.
fn subjects(schema: &Schema) -> IdColumns {
    let mut columns = IdColumns::of_headers(schema);
    let id = if schema.contains(CUSTOMER) {
        CUSTOMER
    } else {
        "person_id"
    };
    let is_used = |own: &Identifier| !matches!(own, Identifier::Id(kind) if kind != id);
    columns
        .0
        .retain(|_, column| column.is_subject && column.holds.iter().all(is_used));
    columns
}

fn no_consent(evidence: &Evidence) -> Error {
    let column = evidence
        .likely_columns()
        .first()
        .map_or("COLUMN".into(), |name| words::printable(name));
    evidence
        .no_consent()
        .fix(format!(
            "name the column with `consent_columns = [\"{column}\"]`, or if everyone in your files has agreed, set `assume_consent = true`"
        ))
        .about("consent_columns")
}

/// For each record, whether one that is tied to it, however indirectly, consents: in general, and
/// by phone.
fn pooled(records: &[Record]) -> Vec<(bool, bool)> {
    let groups: Vec<Vec<&String>> = records
        .iter()
        .map(|record| record.keys.own.iter().collect())
        .collect();
    let people = people_of(&groups);
    let mut consents = PlHashMap::<_, (bool, bool)>::new();
    for (record, &person) in records.iter().zip(&people) {
        let all = consents.entry(person).or_default();
        *all = (all.0 || record.consents, all.1 || record.consents_by_phone);
    }
    people.iter().map(|person| consents[person]).collect()
}

/// The table of a `consent` step, as another step reads it.
pub(crate) fn input() -> Input {
    let flags = ["may_contact", "may_phone"].map(|name| Field::new(name, FieldType::Flag));
    Input::of(
        "consent",
        [Field::new("customer_id", FieldType::Text)]
            .into_iter()
            .chain(flags)
            .collect(),
    )
}

/// Whether that table's `column` says yes for each of `ids`. For someone who is not in it, it does
/// not.
pub(crate) fn allows(consent: LazyFrame, column: &str, ids: &[Option<&str>]) -> Result<Vec<bool>> {
    let allowed = frame::collect(consent.filter(col(column)).select([col("customer_id")]))?;
    let allowed: PlHashSet<&str> = allowed
        .column("customer_id")?
        .str()?
        .iter()
        .flatten()
        .collect();
    Ok(ids
        .iter()
        .map(|id| id.is_some_and(|id| allowed.contains(id)))
        .collect())
}
