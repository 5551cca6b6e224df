//! Which source columns each column comes from, and whether a table's rows can be traced to the
//! people they are about.
//!
//! A stage turns the lineage of its inputs into that of its tables. No row is read for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use polars::prelude::{PlIndexMap, PlSmallStr, Schema};

use crate::{Outputs, Result, Scope, Stage, Tables};

/// A column of a source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceColumn {
    /// The source.
    pub table: Arc<str>,
    /// The column's name there.
    pub name: Arc<str>,
    /// What it says of who someone is.
    pub identity: Identity,
}

/// What a source's column says of who someone is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    /// Nothing, as an amount does.
    None,
    /// Something by which a row cannot be looked up, such as a surname or the id of whoever
    /// referred them.
    Detail,
    /// It names the person whom the row is about: their id, address or phone.
    Subject,
}

/// How much is left of a source's values, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Derivation {
    /// They are there, at most in another letter case, type or hash.
    Copied,
    /// They went into new values, from which someone might tell them.
    Computed,
    /// They were only counted, added up or tested.
    Summarised,
}

/// On which rows a column names the person whom the row is about, the fewest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// It cannot be relied on.
    #[default]
    Never,
    /// Where an outer join found a match.
    IfMatched,
    /// Wherever the source did.
    Always,
}

/// One of several people on a row, such as either side of a join of customers with customers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party(u64);

impl Party {
    /// One that differs from all others.
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Where a column's values come from. The default is that of a constant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnLineage {
    /// Each with its most direct way here.
    pub sources: Arc<BTreeMap<SourceColumn, Derivation>>,
    /// The source column whose value it has on every row, exactly.
    pub copy_of: Option<Arc<SourceColumn>>,
    /// Whether it names the row's person.
    pub subject: Subject,
    /// Where a row is about several people, those of whom it tells, each with whether it names
    /// them.
    pub parties: BTreeMap<Party, bool>,
}

impl ColumnLineage {
    /// The source columns whose values it may hold.
    pub fn copied(&self) -> impl Iterator<Item = &SourceColumn> {
        self.sources
            .iter()
            .filter(|(_, how)| **how == Derivation::Copied)
            .map(|(source, _)| source)
    }

    /// Whether its values could tell who someone is.
    pub fn is_personal(&self) -> bool {
        self.sources
            .iter()
            .any(|(source, how)| source.identity != Identity::None && *how < Derivation::Summarised)
    }

    /// The same values, in another spelling or picked from among several rows.
    #[must_use]
    pub fn reformatted(&self) -> Self {
        Self {
            copy_of: None,
            ..self.clone()
        }
    }

    /// New values that are made from `parts`.
    pub fn derived<'a>(how: Derivation, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut sources, mut parties) = (BTreeMap::new(), BTreeMap::new());
        for part in parts {
            for (source, own) in part.sources.iter() {
                let known = sources
                    .entry(source.clone())
                    .or_insert(Derivation::Summarised);
                *known = how.max(*own).min(*known);
            }
            for (party, names) in part.parties.iter().filter(|_| how < Derivation::Summarised) {
                *parties.entry(*party).or_default() |= *names && how == Derivation::Copied;
            }
        }
        Self {
            sources: sources.into(),
            parties,
            ..Self::default()
        }
    }

    /// Notes that what it tells is of `party`, who may not be the only person on the row.
    pub fn assign_to(&mut self, party: Party) {
        if self.is_personal() {
            self.parties.insert(party, self.subject > Subject::Never);
        }
    }

    /// On each row, the value of one of `choices`.
    pub fn one_of(choices: &[Self]) -> Self {
        let copy_of = choices.first().and_then(|first| first.copy_of.clone());
        Self {
            copy_of: copy_of.filter(|first| {
                choices
                    .iter()
                    .all(|choice| choice.copy_of.as_ref() == Some(first))
            }),
            subject: choices
                .iter()
                .map(|choice| choice.subject)
                .min()
                .unwrap_or_default(),
            ..Self::derived(Derivation::Copied, choices)
        }
    }

    /// On each row, the first of `choices` that has a value.
    pub fn first_of(choices: &[Self]) -> Self {
        let naming = choices
            .iter()
            .map(|choice| choice.subject)
            .take_while(|subject| *subject > Subject::Never);
        // Two that each need a match are the two sides of a full join.
        let subject = naming.reduce(|_, _| Subject::Always).unwrap_or_default();
        Self {
            subject,
            ..Self::one_of(choices)
        }
    }
}

/// A table's columns with their lineage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lineage {
    /// Their names and types.
    pub schema: Schema,
    /// By name.
    pub columns: PlIndexMap<PlSmallStr, ColumnLineage>,
    /// Whether its rows are each about one person, and not about groups or things.
    pub has_personal_rows: bool,
}

impl Lineage {
    /// Of a table whose columns come from nowhere else.
    pub fn of_source(table: &str, schema: Schema, identity: impl Fn(&str) -> Identity) -> Self {
        let column = |name: &PlSmallStr| {
            let source = SourceColumn {
                table: table.into(),
                name: name.as_str().into(),
                identity: identity(name),
            };
            let subject = if source.identity == Identity::Subject {
                Subject::Always
            } else {
                Subject::Never
            };
            let sources = Arc::new([(source.clone(), Derivation::Copied)].into());
            (
                name.clone(),
                ColumnLineage {
                    sources,
                    copy_of: Some(source.into()),
                    subject,
                    parties: BTreeMap::new(),
                },
            )
        };
        let columns: PlIndexMap<_, _> = schema.iter_names().map(column).collect();
        Self {
            has_personal_rows: columns.values().any(ColumnLineage::is_personal),
            schema,
            columns,
        }
    }

    /// That of a constant, if there is no such column.
    pub fn column(&self, name: &str) -> ColumnLineage {
        self.columns.get(name).cloned().unwrap_or_default()
    }

    /// Those of `names` that the table has.
    pub fn columns_among(&self, names: &[&str]) -> Vec<ColumnLineage> {
        names
            .iter()
            .filter_map(|name| self.columns.get(*name).cloned())
            .collect()
    }

    /// Says where the column `name` comes from, if the table has it.
    pub fn set(&mut self, name: &str, lineage: ColumnLineage) {
        if let Some(column) = self.columns.get_mut(name) {
            self.has_personal_rows |= lineage.is_personal();
            *column = lineage;
        }
    }

    /// Whether it is about people, and no column says who each is.
    pub fn is_untraceable(&self) -> bool {
        let parties = || self.columns.values().flat_map(|column| &column.parties);
        let named: BTreeSet<&Party> = parties()
            .filter(|(_, names)| **names)
            .map(|(party, _)| party)
            .collect();
        let is_personal =
            self.has_personal_rows || self.columns.values().any(ColumnLineage::is_personal);
        (is_personal
            && self
                .columns
                .values()
                .all(|column| column.subject < Subject::Always))
            || parties().any(|(party, _)| !named.contains(party))
    }

    /// The rows of all `parts`, whose columns match by name in any letter case.
    pub fn stacked(parts: &[Self]) -> Self {
        let mut all = parts.first().cloned().unwrap_or_default();
        for (name, column) in &mut all.columns {
            let own = |part: &Self| {
                let found = part
                    .columns
                    .iter()
                    .find(|(own, _)| own.eq_ignore_ascii_case(name));
                (
                    found.map(|(_, own)| own.clone()).unwrap_or_default(),
                    part.has_personal_rows,
                )
            };
            *column = stacked_column(parts.iter().map(own).collect());
        }
        Self {
            has_personal_rows: parts.iter().any(|part| part.has_personal_rows),
            ..all
        }
    }
}

/// A column of a union, from each part's and whether that part's rows are personal. A row of totals
/// need name nobody.
pub fn stacked_column(parts: Vec<(ColumnLineage, bool)>) -> ColumnLineage {
    let personal = parts
        .iter()
        .filter(|(column, has_personal_rows)| *has_personal_rows || column.is_personal());
    let subject = personal
        .map(|(column, _)| column.subject)
        .min()
        .unwrap_or_default();
    let columns: Vec<ColumnLineage> = parts.into_iter().map(|(column, _)| column).collect();
    ColumnLineage {
        subject,
        ..ColumnLineage::one_of(&columns)
    }
}

/// The lineage of a stage's tables, if a column is the one of the same name in the first input that
/// has it, and any other summarises the fields that the stage reads.
pub fn by_name<S: Stage + ?Sized>(
    stage: &S,
    inputs: &Tables<Lineage>,
    outputs: Outputs<Schema>,
) -> Result<Outputs<Lineage>> {
    let (mut tables, mut fields) = (Vec::new(), Vec::new());
    for input in stage.inputs()? {
        let Some(table) = inputs.optional(&input.table) else {
            continue;
        };
        fields.extend(input.fields.iter().map(|field| table.column(&field.name)));
        tables.push(table);
    }
    let made = ColumnLineage::derived(Derivation::Summarised, &fields);
    let lineage = |schema: Schema| {
        let kept = |name: &PlSmallStr| tables.iter().find_map(|table| table.columns.get(name));
        let column = |name: &PlSmallStr| (name.clone(), kept(name).unwrap_or(&made).clone());
        let columns: PlIndexMap<_, _> = schema.iter_names().map(column).collect();
        Lineage {
            has_personal_rows: columns.values().any(ColumnLineage::is_personal),
            schema,
            columns,
        }
    };
    let mut outputs = outputs.map(lineage);
    outputs.main.has_personal_rows |=
        stage.scope() == Scope::Row && tables.first().is_some_and(|main| main.has_personal_rows);
    Ok(outputs)
}
