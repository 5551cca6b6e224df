//! What tables say: which ids, addresses and phones belong together, and who has said yes or no.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::consent::ConsentRules;
use marketkit_core::frame::FILE_COLUMN;
use marketkit_core::prelude::*;

use crate::answers::{self, Answer, Question, is_about_phones};
use crate::{IdColumns, Identifier, Keys, Reason};

/// The date of an order, and so of the answers that came with it.
const ORDERED_AT: &str = "ordered_at";
const EVENT_COLUMNS: [&str; 2] = ["event", "activity"];

/// What a table is known to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Everyone in it must not be contacted.
    List,
    /// Its columns record people's wishes.
    Records,
    /// Only what cannot be mistaken counts in it, and never as consent.
    Other,
    /// It only says which ids, addresses and phones belong together.
    Links,
}

/// When a table's rows came. What has no date of its own was said then.
#[derive(Clone, Debug, Default)]
pub struct Arrivals {
    /// The name and the time of each file, by the number that its rows carry.
    pub files: BTreeMap<u32, (String, i64)>,
    /// For rows without one, the earliest and the latest time at which they may have come.
    pub between: (i64, i64),
}

/// A table to read.
pub struct Table<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its rows.
    pub rows: LazyFrame,
    /// Those that say whom a row is about.
    pub columns: &'a IdColumns,
    /// What it is.
    pub role: Role,
    /// The column that says when an event happened.
    pub event_time: Option<&'a str>,
    /// When its rows came.
    pub arrivals: &'a Arrivals,
    /// Where these are only some of its rows, the [`Evidence::turned_columns`] of all.
    pub turned: &'a [String],
}

/// One row.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Whom it names.
    pub keys: Keys,
    /// Whether all its columns of consent say yes, those about phones aside.
    pub consents: bool,
    /// The same for those about phones.
    pub consents_by_phone: bool,
}

/// One answer on one record.
pub(crate) struct Statement {
    pub record: usize,
    /// An index into [`Evidence::places`].
    pub place: usize,
    pub answer: Answer,
    pub time: i64,
}

/// Where answers are given: a list, a column, a file's name, or events.
pub(crate) struct Place {
    pub table: String,
    pub column: String,
    pub reason: Reason,
    pub is_about_phones: bool,
}

impl Place {
    pub fn name(&self) -> String {
        if ["", FILE_COLUMN].contains(&self.column.as_str()) {
            self.table.clone()
        } else {
            format!("{}.{}", self.table, self.column)
        }
    }
}

/// All that has been read.
#[derive(Default)]
pub struct Evidence {
    rules: ConsentRules,
    /// In the order read.
    pub records: Vec<Record>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) places: Vec<Place>,
    /// The columns that were read as consent, those about phones aside.
    pub consent_columns: BTreeSet<String>,
    /// Those about phones.
    pub phone_consent_columns: BTreeSet<String>,
    /// The columns that were read as opt-outs.
    pub opt_out_columns: BTreeSet<String>,
    /// Other columns that could hold consent, the likeliest first.
    likely_columns: Vec<String>,
    /// Whether one of those is a status, whose values decide.
    pub has_status: bool,
    /// The rows of lists that name nobody.
    pub unread: Unread,
}

/// For each list, its filled rows that name nobody.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unread(BTreeMap<String, usize>);

impl Unread {
    /// Adds those of other rows.
    pub fn add(&mut self, other: &Self) {
        for (list, rows) in &other.0 {
            *self.0.entry(list.clone()).or_default() += rows;
        }
    }

    /// An error if there are any, since someone would then be contacted after all.
    pub fn require_none(&self) -> Result<()> {
        let Some((list, rows)) = self.0.first_key_value() else {
            return Ok(());
        };
        Err(Error::failed(format!(
            "in {list}, no address, id or phone can be read on {}",
            words::counted(rows, "row")
        ))
        .fix("correct or remove those rows; a hash must be a SHA-256, not an MD5"))
    }
}

impl Evidence {
    /// Nothing yet.
    pub fn new(rules: ConsentRules) -> Self {
        Self {
            rules,
            ..Self::default()
        }
    }

    /// Whether a table with these columns may hold an opt-out.
    pub fn may_hold_opt_outs(&self, schema: &Schema, role: Role) -> bool {
        role != Role::Other
            || !self.questions(schema, role).is_empty()
            || EVENT_COLUMNS.iter().any(|name| schema.contains(name))
    }

    /// Adds what `table` says.
    pub fn read(&mut self, table: &Table) -> Result<()> {
        let schema = frame::schema_of(&table.rows)?;
        let subjects = table.columns.of_subjects(&schema);
        if subjects.0.is_empty() {
            return Ok(());
        }
        let table = &Table {
            columns: &subjects,
            rows: table.rows.clone(),
            ..*table
        };
        let mut questions = self.questions(&schema, table.role);
        let names: Vec<&str> = questions.iter().map(|(name, _)| name.as_str()).collect();
        let has_answers = self.has_answers(&schema, table.role);
        if has_answers || subjects.0.len() > 1 {
            let mut more = names.clone();
            more.extend(has_answers.then_some(FILE_COLUMN));
            more.extend((!names.is_empty()).then_some(ORDERED_AT));
            let (rows, first) = self.add_records(table, table.rows.clone(), &more)?;
            settle(&mut questions, &rows, table.turned)?;
            self.read_answers(table, &rows, first, &questions)?;
            self.read_membership(table, &rows, first)?;
        }
        if table.role == Role::Records {
            self.note_columns(&schema, &questions);
        }
        event_columns(&schema, table.role).try_for_each(|column| self.read_events(table, column))
    }

    fn has_answers(&self, schema: &Schema, role: Role) -> bool {
        matches!(role, Role::List | Role::Records) || !self.questions(schema, role).is_empty()
    }

    /// `None` if [`Evidence::read`] makes records of all the table's rows, and otherwise a test that
    /// the few pass of which it does.
    pub fn few_rows(&self, table: &Table) -> Result<Option<Expr>> {
        let schema = frame::schema_of(&table.rows)?;
        let events = event_columns(&schema, table.role).map(is_relevant_event);
        Ok(match table.columns.of_subjects(&schema).0.len() {
            0 => Some(lit(false)),
            1 if !self.has_answers(&schema, table.role) => Some(events.fold(lit(false), Expr::or)),
            _ => None,
        })
    }

    /// The columns of a table whose values show that they ask something else than their names say.
    pub fn turned_columns(&self, rows: LazyFrame, role: Role) -> Result<Vec<String>> {
        let questions = self.questions(&frame::schema_of(&rows)?, role);
        if questions.is_empty() {
            return Ok(Vec::new());
        }
        let cells = rows.select(Vec::from_iter(
            questions.iter().map(|own| frame::named(&own.0)),
        ));
        let turned = frame::fold_batches(cells, false, BTreeSet::new(), move |turned, batch| {
            for (name, question) in &questions {
                turned.extend((question.is_turned_by(batch.column(name)?)).then(|| name.clone()));
            }
            Ok(())
        })?;
        Ok(Vec::from_iter(turned))
    }

    /// Notes only which columns of a table of records are about consent.
    pub fn survey(&mut self, rows: &DataFrame) -> Result<()> {
        let mut questions = self.questions(rows.schema(), Role::Records);
        settle(&mut questions, rows, &[])?;
        self.note_columns(rows.schema(), &questions);
        Ok(())
    }

    /// The columns that could hold consent although they are not read so, the likeliest first.
    pub fn likely_columns(&self) -> Vec<&String> {
        self.likely_columns
            .iter()
            .chain(&self.phone_consent_columns)
            .collect::<PlIndexSet<_>>()
            .into_iter()
            .collect()
    }

    /// The error for when there are no [`Evidence::consent_columns`], without its fix.
    pub fn no_consent(&self) -> Error {
        let likely: Vec<String> = self
            .likely_columns()
            .into_iter()
            .take(8)
            .map(|name| words::quoted(name))
            .collect();
        let offer = if likely.is_empty() {
            String::new()
        } else {
            format!("; it could be {}", likely.join(" or "))
        };
        Error::usage(format!(
            "a list holds only people whose consent is on record, and no column of consent was found{offer}"
        ))
    }

    /// Adds a record for each of `people`, in their order. They say nothing.
    pub fn add_people(&mut self, people: &DataFrame, columns: &IdColumns) -> Result<()> {
        let keys = Keys::of_rows(people, columns, self.rules.country)?;
        self.records.extend(keys.into_iter().map(|keys| Record {
            keys,
            ..Record::default()
        }));
        Ok(())
    }

    /// Keeps only who is who, and who consents.
    pub fn forget_answers(&mut self) {
        self.statements.clear();
    }

    fn questions(&self, schema: &Schema, role: Role) -> Vec<(String, Question)> {
        let question = |name: &str| {
            let is_among = |patterns: &[String]| {
                patterns
                    .iter()
                    .any(|pattern| words::is_named(pattern, name))
            };
            match () {
                () if is_among(&self.rules.consent_columns) && !answers::names_an_opt_out(name) => {
                    Some(Question::Consent)
                }
                () if is_among(&self.rules.opt_out_columns) => Some(Question::OptOut),
                () if is_among(&self.rules.ignore) => None,
                // An order's status is about the order.
                () => Question::of(name, role == Role::Records).filter(|question| {
                    *question != Question::Status || !schema.contains(ORDERED_AT)
                }),
            }
        };
        let columns = schema
            .iter()
            .filter(|(_, dtype)| !dtype.is_nested() && matches!(role, Role::Records | Role::Other));
        columns
            .filter_map(|(name, _)| Some((name.to_string(), question(name)?)))
            .collect()
    }

    fn note_columns(&mut self, schema: &Schema, questions: &[(String, Question)]) {
        for (name, question) in questions {
            match question {
                Question::Consent if is_about_phones(name) => {
                    _ = self.phone_consent_columns.insert(name.clone())
                }
                Question::Consent => _ = self.consent_columns.insert(name.clone()),
                Question::OptOut => _ = self.opt_out_columns.insert(name.clone()),
                Question::Related => self.likely_columns.insert(0, name.clone()),
                Question::Status => self.likely_columns.push(name.clone()),
            }
            self.has_status |= *question == Question::Status;
        }
        let is_likely = |name: &str, dtype: &DataType| {
            (dtype.is_bool() || answers::hints_at_consent(name))
                && questions.iter().all(|(asked, _)| asked != name)
        };
        self.likely_columns.extend(
            schema
                .iter()
                .filter(|(name, dtype)| is_likely(name, dtype))
                .map(|own| own.0.to_string()),
        );
    }

    /// A record for each distinct row of whom `rows` are about and of the columns in `more`.
    /// Returns those rows, and the index of the first one's record.
    fn add_records(
        &mut self,
        table: &Table,
        rows: LazyFrame,
        more: &[&str],
    ) -> Result<(DataFrame, usize)> {
        let schema = frame::schema_of(&rows)?;
        let has_phones = table
            .columns
            .0
            .values()
            .any(|column| column.holds.contains(&Identifier::Phone));
        let names = table
            .columns
            .0
            .keys()
            .map(String::as_str)
            .chain(more.iter().copied());
        let names: PlIndexSet<&str> = names.chain(has_phones.then_some("country")).collect();
        let names: Vec<Expr> = names
            .into_iter()
            .filter(|name| schema.contains(name))
            .map(frame::named)
            .collect();
        let rows = rows.select(names);
        // Each of a list's rows counts, in case it cannot be read.
        let mut rows = frame::collect(if table.role == Role::List {
            rows
        } else {
            rows.unique(None, UniqueKeepStrategy::Any)
        })?;
        rows.rechunk_mut();
        let first = self.records.len();
        self.add_people(&rows, table.columns)
            .map(|()| (rows, first))
    }

    fn place(
        &mut self,
        table: &Table,
        column: &str,
        reason: Reason,
        is_about_phones: bool,
    ) -> usize {
        self.places.push(Place {
            table: table.name.into(),
            column: column.into(),
            reason,
            is_about_phones,
        });
        self.places.len() - 1
    }

    fn say(
        &mut self,
        record: usize,
        place: usize,
        answer: Answer,
        date: Option<Date>,
        came: (i64, i64),
    ) {
        let time = match (answer, date) {
            (Answer::Unknown, _) => return,
            // Doubt about the time goes against the yes.
            (Answer::No, Some(date)) => date.latest.min(came.1.max(date.earliest)),
            (Answer::No, None) => came.1,
            (_, Some(date)) if date.earliest <= came.1 => date.earliest,
            (_, Some(_)) => return,
            (_, None) => came.0,
        };
        self.statements.push(Statement {
            record,
            place,
            answer,
            time,
        });
    }

    fn read_answers(
        &mut self,
        table: &Table,
        rows: &DataFrame,
        first: usize,
        questions: &[(String, Question)],
    ) -> Result<()> {
        let (came, ordered) = (arrival_times(table, rows)?, dates(rows, ORDERED_AT)?);
        // For each row, without and with phones: whether every column of consent says yes, if any
        // but an empty date is there.
        let mut consents = vec![[None; 2]; rows.height()];
        for (name, question) in questions {
            let own_dates = dates(rows, name)?;
            let is_phone = is_about_phones(name);
            let place = self.place(table, name, Reason::SaidNo, is_phone);
            let is_date = answers::is_date(rows.column(name)?);
            for (row, answer) in question
                .answers(rows.column(name)?)?
                .into_iter()
                .enumerate()
            {
                let of_order = ordered[row].filter(|_| *question == Question::Consent);
                // An order has a time, so its no is not put off to the end of the day.
                let date = own_dates[row].or(of_order.map(|date| Date {
                    latest: date.earliest,
                    ..date
                }));
                self.say(first + row, place, answer, date, came[row]);
                let all = &mut consents[row][usize::from(is_phone)];
                let is_yes = matches!(answer, Answer::Yes | Answer::OptIn);
                if *question == Question::Consent && (is_yes || !is_date) {
                    *all = Some(is_yes && all.unwrap_or(true));
                }
            }
        }
        for (record, [general, phone]) in self.records[first..]
            .iter_mut()
            .zip(consents)
            .filter(|_| table.role == Role::Records)
        {
            (record.consents, record.consents_by_phone) =
                (general == Some(true), phone == Some(true));
        }
        Ok(())
    }

    /// What it says of people that they are in a list, or in a file whose name gives their status.
    fn read_membership(&mut self, table: &Table, rows: &DataFrame, first: usize) -> Result<()> {
        let came = arrival_times(table, rows)?;
        if table.role == Role::List {
            let place = self.place(table, "", Reason::Listed, false);
            for (row, came) in came.into_iter().enumerate() {
                self.say(first + row, place, Answer::No, None, came);
                let is_filled = |name: &String| {
                    rows.column(name)
                        .is_ok_and(|cells| cells.get(row).is_ok_and(|cell| !cell.is_null()))
                };
                if self.records[first + row].keys.is_empty()
                    && table.columns.0.keys().any(is_filled)
                {
                    *self.unread.0.entry(table.name.into()).or_default() += 1;
                }
            }
        } else if let (Role::Records, Ok(files)) = (table.role, rows.column(FILE_COLUMN)) {
            let place = self.place(table, FILE_COLUMN, Reason::Listed, false);
            let says: BTreeMap<&u32, Answer> = table
                .arrivals
                .files
                .iter()
                .map(|(file, (name, _))| (file, answers::of_file(name)))
                .collect();
            for (row, file) in files.u32()?.iter().enumerate() {
                let answer = file
                    .and_then(|file| says.get(&file).copied())
                    .unwrap_or(Answer::Unknown);
                self.say(first + row, place, answer, None, came[row]);
            }
        }
        Ok(())
    }

    fn read_events(&mut self, table: &Table, column: &str) -> Result<()> {
        let time = table.event_time.unwrap_or("occurred_at");
        let relevant = table.rows.clone().filter(is_relevant_event(column));
        let (rows, first) = self.add_records(table, relevant, &[column, time, FILE_COLUMN])?;
        let (came, happened) = (arrival_times(table, &rows)?, dates(&rows, time)?);
        let places =
            [false, true].map(|is_phone| self.place(table, column, Reason::Event, is_phone));
        for (row, event) in frame::texts(&rows, column)?.into_iter().enumerate() {
            let event = event.unwrap_or_default();
            let answer = Some(answers::of_event(event))
                .filter(|own| *own == Answer::No || happened[row].is_some());
            let place = places[usize::from(is_about_phones(event))];
            self.say(
                first + row,
                place,
                answer.unwrap_or(Answer::Unknown),
                happened[row],
                came[row],
            );
        }
        Ok(())
    }
}

/// Turns the `questions` that are known to be `turned`, or that `rows` show to be.
fn settle(questions: &mut [(String, Question)], rows: &DataFrame, turned: &[String]) -> Result<()> {
    for (name, question) in questions {
        if turned.contains(name) || question.is_turned_by(rows.column(name)?) {
            *question = question.turned();
        }
    }
    Ok(())
}

fn event_columns(schema: &Schema, role: Role) -> impl Iterator<Item = &'static str> {
    let has_events =
        move |name: &&str| schema.get(name).is_some_and(DataType::is_string) && role != Role::Links;
    EVENT_COLUMNS.into_iter().filter(has_events)
}

fn is_relevant_event(column: &str) -> Expr {
    (frame::named(column).str()).contains(lit(answers::EVENTS), true)
}

/// A time, or all of a day.
#[derive(Clone, Copy)]
struct Date {
    earliest: i64,
    latest: i64,
}

/// None, unless there is such a column of dates or times.
fn dates(rows: &DataFrame, name: &str) -> Result<Vec<Option<Date>>> {
    let zone = match rows.schema().get(name) {
        Some(DataType::Datetime(_, zone)) => zone.clone(),
        Some(DataType::Date) => None,
        _ => return Ok(vec![None; rows.height()]),
    };
    let timezone = zone
        .as_ref()
        .and_then(|zone| zone.parse().ok())
        .unwrap_or(Tz::UTC);
    let times = rows
        .column(name)?
        .cast(&DataType::Datetime(TimeUnit::Microseconds, zone))?;
    let date = |earliest: i64| {
        let is_day =
            earliest == calendar::start_of_day(calendar::day_of(earliest, timezone), timezone);
        Date {
            earliest,
            latest: earliest + if is_day { calendar::DAY - 1 } else { 0 },
        }
    };
    Ok(times
        .datetime()?
        .physical()
        .iter()
        .map(|time| time.map(date))
        .collect())
}

/// For each row, the earliest and the latest time at which it may have come.
fn arrival_times(table: &Table, rows: &DataFrame) -> Result<Vec<(i64, i64)>> {
    let Arrivals { files, between } = table.arrivals;
    let Ok(numbers) = rows.column(FILE_COLUMN) else {
        return Ok(vec![*between; rows.height()]);
    };
    let came = |file: Option<u32>| {
        file.and_then(|file| files.get(&file))
            .map_or(*between, |(_, time)| (*time, *time))
    };
    Ok(numbers.u32()?.iter().map(came).collect())
}
