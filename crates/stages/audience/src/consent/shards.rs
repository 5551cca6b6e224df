//! Deciding for some [`Circles`] of people at a time.

use marketkit_contacts::{Circles, Evidence, OptOuts, Role};
use marketkit_core::consent::StoredOptOuts;
use marketkit_core::prelude::*;

use super::{BYTES_PER_PERSON, Consent, NamedTable, Reading, subjects};

/// The hashes of a person's keys, here and in one table of records.
const BYTES_PER_HASHED: u32 = 300;
/// The first pass leaves the people, the [`table`]s and the recorded opt-outs, each with its circle,
/// and a note of the [`Setting`].
const PEOPLE: &str = "#people";
const OPT_OUTS: &str = "#opt-outs";
const SETTING: &str = "#setting";
/// The second leaves the stage's tables, and notes of the [`Reading`].
const DECIDED: &str = "#decided";
const SUPPRESSED: &str = "#suppressed";
const READINGS: &str = "#readings";

fn table(place: usize) -> String {
    format!("#table {place}")
}

/// What a shard cannot tell from its rows. An executor is not given a context's opt-outs.
#[derive(Serialize, Deserialize)]
struct Setting {
    /// Of the project's opt-outs, if there is a project.
    key: Option<[u8; 16]>,
    /// The turned columns of each table that is read.
    turned: Vec<Vec<String>>,
}

impl Consent {
    pub(super) fn in_circles(&self) -> [Pass<'_>; 2] {
        let mut divide = Pass::new(Scope::Global, |tables, context| {
            self.divide(tables, context)
        })
        .with("input", BYTES_PER_HASHED);
        let mut decide = Pass::new(Scope::key(Circles::COLUMN), |tables, _| {
            self.decide_circles(tables)
        })
        .over(PEOPLE, BYTES_PER_PERSON)
        .over(OPT_OUTS, BYTES_PER_PERSON)
        .with(SETTING, 0);
        for (place, (_, name, _)) in self.tables().enumerate() {
            // Most of their rows name someone who is counted already.
            divide = divide.with(name, 8);
            decide = decide.over(&table(place), 100);
        }
        [divide, decide.holding_all_columns()].map(Pass::only_to_split)
    }

    fn divide(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Tables<LazyFrame>> {
        let ((tables, recorded), rules) = (self.of_step(inputs, context)?, self.rules()?);
        let evidence = Evidence::new(rules.clone());
        let turned = (tables.iter()).map(|own| evidence.turned_columns(own.rows.clone(), own.role));
        let setting = Setting {
            key: recorded.as_ref().map(|own| own.key().0),
            turned: turned.collect::<Result<_>>()?,
        };
        let named = tables
            .into_iter()
            .take(self.tables().count())
            .map(|own| own.rows);
        let with_subjects = |rows: LazyFrame| {
            let columns = subjects(&frame::schema_of(&rows)?);
            Ok((rows, columns))
        };
        let all = [inputs.get("input")?]
            .into_iter()
            .chain(named)
            .map(with_subjects);
        let recorded = recorded.unwrap_or_default();
        let circles = Circles::of(&all.collect::<Result<Vec<_>>>()?, &recorded, rules.country)?;
        let mut opt_outs = recorded.to_rows()?;
        opt_outs.with_column(Column::new(Circles::COLUMN.into(), circles.of_opt_outs))?;
        let mut made = Tables::of([(OPT_OUTS, opt_outs.lazy()), (SETTING, note(&setting)?)]);
        let names = [PEOPLE.into()].into_iter().chain((0..).map(table));
        made.0.extend(names.zip(circles.tables));
        Ok(made)
    }

    fn decide_circles(&self, inputs: &Tables<LazyFrame>) -> Result<Tables<LazyFrame>> {
        let Setting { key, turned } = inputs.note(SETTING)?;
        let rows = |name: &str| Ok::<_, Error>(inputs.get(name)?.drop(cols([Circles::COLUMN])));
        let named = (0..).zip(self.tables());
        let named = named.map(|(place, (_, name, role))| (name.as_str(), table(place), role));
        // Only without a project does `turned` go on to the people's own columns.
        let all = named
            .chain([("input", PEOPLE.into(), Role::Records)])
            .zip(turned);
        let tables = all.map(|((name, table, role), turned)| {
            Ok(NamedTable {
                turned,
                ..NamedTable::whole(name, rows(&table)?, role)
            })
        });
        let recorded = key.map(|key| {
            let (version, rows) = (String::new(), frame::collect(rows(OPT_OUTS)?)?);
            OptOuts::from_stored(&StoredOptOuts { key, version, rows })
        });
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let own = self.permissions(rows(PEOPLE)?, &tables, recorded.transpose()?)?;
        Ok(Tables::of([
            (DECIDED, own.people.lazy()),
            (SUPPRESSED, own.suppressed.lazy()),
            (READINGS, note(&own.reading)?),
        ]))
    }
}

/// The people, the suppressed and the reading of all shards, if the work was split.
pub(super) fn gathered(
    inputs: &Tables<LazyFrame>,
) -> Result<Option<(LazyFrame, LazyFrame, Reading)>> {
    let Some(people) = inputs.optional(DECIDED) else {
        return Ok(None);
    };
    // They differ only in their unread rows.
    let all = inputs
        .notes::<Reading>(READINGS)?
        .into_iter()
        .reduce(|mut all, own| {
            all.unread.add(&own.unread);
            all
        });
    Ok(Some((
        people,
        inputs.get(SUPPRESSED)?,
        all.unwrap_or_default(),
    )))
}
