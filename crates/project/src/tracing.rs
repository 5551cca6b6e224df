//! The lineage of every table of a project, and from it the columns that say whom each row is
//! about.

use std::collections::BTreeMap;

use marketkit_contacts::{IdColumns, Identifier};
use marketkit_core::lineage::{Identity, Lineage, Subject};
use marketkit_core::prelude::*;
use marketkit_delivery::exports::Traced;
use marketkit_store::{Files, Part, Snapshot};

#[derive(Default)]
pub struct Tracing {
    pub(crate) schemas: BTreeMap<String, Schema>,
    /// For each source.
    pub columns: BTreeMap<String, IdColumns>,
    pub(crate) tables: BTreeMap<String, Lineage>,
    /// Why a table is not among those.
    pub(crate) failures: BTreeMap<String, Error>,
}

impl Tracing {
    pub fn lineage(&self, table: &str) -> Result<&Lineage> {
        let unknown = || {
            let error = Error::failed(format!(
                "it is not known where the columns of `{table}` come from"
            ));
            self.failures
                .get(table)
                .cloned()
                .unwrap_or(error.fix("run the whole project first: `marketkit run`"))
        };
        self.tables.get(table).ok_or_else(unknown)
    }

    /// As today's files would make it.
    pub fn table(&self, table: &str) -> Result<Traced> {
        let (lineage, mut columns) = (self.lineage(table)?, IdColumns::default());
        let mut copied = Vec::new();
        for (name, column) in &lineage.columns {
            let is_subject = column.subject > Subject::Never;
            for source in column.copied() {
                let of_source = self
                    .columns
                    .get(&*source.table)
                    .and_then(|own| own.0.get(&*source.name));
                of_source
                    .iter()
                    .flat_map(|own| &own.holds)
                    .for_each(|own| columns.add(name, own.clone(), is_subject));
                copied.extend(is_subject.then_some(source));
            }
            // Such as the id that a stage makes up for a visitor or a lead who has none.
            if is_subject && Identifier::id(name).is_personal() {
                columns.add(name, Identifier::id(name), true);
            }
        }
        let is_lost = |table: &str, name: &str| {
            copied
                .iter()
                .all(|own| *own.table != *table || *own.name != *name)
        };
        let has_lost = |table: &str| {
            self.columns
                .get(table)
                .is_some_and(|own| own.subjects().any(|(name, _)| is_lost(table, name)))
        };
        Ok(Traced {
            is_untraceable: lineage.is_untraceable(),
            telling: lineage
                .columns
                .iter()
                .filter(|(_, own)| own.is_personal())
                .map(|own| own.0.to_string())
                .collect(),
            is_partial: copied.iter().any(|source| has_lost(&source.table)),
            columns,
        })
    }

    /// As it was when it was made, with what is known today of the columns that it still has.
    pub fn snapshot(&self, snapshot: &Snapshot, files: &Files) -> Result<Traced> {
        let schema = schema_of(files, &snapshot.parts)?;
        let is_alike = self
            .lineage(&snapshot.table)
            .is_ok_and(|today| today.schema.iter_names().eq(schema.iter_names()));
        match Traced::stamped_on(snapshot)? {
            Some(mut traced) if is_alike => {
                let today = self.table(&snapshot.table)?;
                // A stamp that found nobody was made before a source's people were known.
                if traced.columns.subjects().next().is_none() && !traced.is_untraceable {
                    traced = today;
                }
                Ok(traced)
            }
            Some(traced) => Ok(traced),
            None => {
                let today = self.table(&snapshot.table)?;
                let mut columns = today.columns.within(&schema);
                columns.extend(&if is_alike {
                    IdColumns::default()
                } else {
                    IdColumns::of_headers(&schema)
                });
                let has_lost_subject = today.columns.subjects().next().is_some()
                    && columns.subjects().next().is_none();
                Ok(Traced {
                    is_untraceable: today.is_untraceable || has_lost_subject,
                    columns,
                    ..today
                })
            }
        }
    }

    /// Notes the source columns that a step renames to `customer_id`, `email` or the like. Returns
    /// whether there are any.
    pub(crate) fn learn_from_steps(&mut self) -> bool {
        let mut learned = Vec::new();
        for lineage in self.tables.values() {
            for (name, column) in IdColumns::of_headers(&lineage.schema).subjects() {
                for source in lineage.columns[name.as_str()]
                    .copied()
                    .filter(|own| own.identity == Identity::None)
                {
                    learned.extend(
                        column
                            .holds
                            .iter()
                            .map(|identifier| (source.clone(), identifier.clone())),
                    );
                }
            }
        }
        // An order's id that stands in for a missing customer's is still not a customer's id.
        let is_alike =
            |a: &Identifier, b: &Identifier| std::mem::discriminant(a) == std::mem::discriminant(b);
        learned.retain(|(source, identifier)| {
            let known = self.columns.get(&*source.table);
            known.is_some_and(|known| {
                !known
                    .subjects()
                    .flat_map(|(_, own)| &own.holds)
                    .any(|own| is_alike(own, identifier))
            })
        });
        for (source, identifier) in &learned {
            self.columns
                .entry(source.table.to_string())
                .or_default()
                .add(&source.name, identifier.clone(), true);
        }
        !learned.is_empty()
    }
}

/// A table's columns, from one file of each shape.
pub fn schema_of(files: &Files, parts: &[Part]) -> Result<Schema> {
    frame::schema_of(&files.scan_within(&[], parts)?)
}
