//! One row for each lead, however often they were entered.

use marketkit_contacts::normalise::{self, sha256};
use marketkit_contacts::{Person, people_of};
use marketkit_core::codes::Key;
use marketkit_core::lineage::{self, ColumnLineage, Lineage};
use marketkit_core::prelude::*;
use rayon::prelude::*;

/// An address that more ids than this have is a shop's or an office's, and not one lead's.
const MAX_ENTRIES: usize = 20;
const BYTES_PER_ROW: u32 = 450;

/// The input with [`GROUP`], in which the rows of one lead agree.
const GROUPED: &str = "#grouped";
const GROUP: &str = "#group";
/// A [`note`] of the keys of the addresses that too many ids have.
const SHARED: &str = "#shared addresses";
const LEADS: &str = "#leads";
const ALIASES: &str = "#aliases";

fn fields() -> Vec<Field> {
    [
        ("lead_id", FieldType::Id),
        ("email", FieldType::Text),
        ("converted", FieldType::Flag),
        ("created_at", FieldType::Timestamp),
    ]
    .map(|(name, kind)| Field::new(name, kind).optional())
    .into()
}

/// Merges the rows that share a `lead_id` or an `email`. Gives the leads, and each `alias` (an id
/// or an address) with its `lead_id`.
///
/// A lead has its first row's id and `created_at`, has `converted` if any row has, and otherwise
/// has each column's latest value. Without an id, it is named by its address, or else by a hash of
/// its values.
pub fn merge_leads(leads: impl IntoFrame) -> Result<(DataFrame, DataFrame)> {
    merged(&leads.into_rows()?, &[])
}

/// What says whose a row is. What it lacks is [`NOTHING`].
#[derive(Clone, Copy)]
struct Names {
    /// Its id and its address, as they are written.
    id: Key,
    email: Key,
    /// The same as they match, unless they are placeholders.
    matched: [Key; 2],
}

const NOTHING: Key = Key(0);

impl Names {
    /// For each of some cleaned `rows`.
    fn of(rows: &DataFrame) -> Result<Vec<Self>> {
        let key = |text: Option<&str>| text.map_or(NOTHING, Key::of);
        let names = |(id, email): (Option<&str>, Option<&str>)| {
            let own = email.filter(|email| !normalise::is_placeholder_address(email));
            let matched = [
                id.and_then(normalise::id_key),
                own.and_then(normalise::address_key),
            ];
            Self {
                id: key(id),
                email: key(email),
                matched: matched.map(|text| key(text.as_deref())),
            }
        };
        let pairs = texts(rows, "lead_id")?
            .into_par_iter()
            .zip(texts(rows, "email")?);
        Ok(pairs.map(names).collect())
    }

    /// Those that tie it to other rows.
    fn ties(&self, shared: &PlHashSet<Key>) -> impl Iterator<Item = Key> {
        let count = 2 - usize::from(shared.contains(&self.email));
        self.matched
            .into_iter()
            .take(count)
            .filter(|key| *key != NOTHING)
    }
}

fn texts<'a>(rows: &'a DataFrame, name: &str) -> Result<Vec<Option<&'a str>>> {
    match rows.schema().contains(name) {
        true => frame::texts(rows, name),
        false => Ok(vec![None; rows.height()]),
    }
}

/// Other rows have shown the addresses `known` to be shared.
fn merged(leads: &DataFrame, known: &[u128]) -> Result<(DataFrame, DataFrame)> {
    require_fields(leads.schema(), &fields())?;
    let rows = in_order(cleaned(leads)?)?;
    let names = Names::of(&rows)?;
    let mut shared = shared_addresses(&names);
    shared.extend(known.iter().copied().map(Key));
    let people = people_of(names.iter().map(|own| own.ties(&shared)));
    drop(names);
    let (ids, mut emails) = (texts(&rows, "lead_id")?, texts(&rows, "email")?);
    let is_own = |email: &&str| {
        !normalise::is_placeholder_address(email) && !shared.contains(&Key::of(email))
    };
    (emails.par_iter_mut()).for_each(|email| *email = email.filter(is_own));
    let mut by_person = Vec::from_iter(0..rows.height());
    by_person.sort_by_key(|&row| people[row].unwrap_or_else(|own| own));
    let groups = Vec::from_iter(by_person.chunk_by(|&a, &b| people[a] == people[b]));

    let mut seen = PlHashMap::new();
    let mut name = |own: &&[usize]| {
        let named = own
            .iter()
            .find_map(|&row| ids[row])
            .or_else(|| emails[own[0]].filter(|_| people[own[0]].is_ok()));
        if let Some(name) = named {
            return Ok(name.to_owned());
        }
        // Identical rows are numbered.
        let name = name_by_values(&rows, own[0])?;
        let count = seen.entry(name.clone()).or_insert(0_usize);
        *count += 1;
        Ok(match count {
            1 => name,
            _ => format!("{name}-{count}"),
        })
    };
    let names: Vec<String> = groups.iter().map(&mut name).collect::<Result<_>>()?;
    let mut columns = vec![frame::text_column("lead_id", &names)];
    let merged = |column: &Column| {
        let has_value = Vec::from_iter(column.is_not_null().iter().flatten());
        let flags = column.bool().ok().filter(|_| column.name() == "converted");
        let pick = |own: &&[usize]| {
            let mut filled = own.iter().copied().filter(|&row| has_value[row]);
            let yes = own
                .iter()
                .copied()
                .find(|&row| flags.is_some_and(|flags| flags.get(row) == Some(true)));
            let is_first = ["created_at", "converted_at"].contains(&column.name().as_str());
            yes.or_else(|| {
                if is_first {
                    filled.next()
                } else {
                    filled.next_back()
                }
            })
            .map(|row| row as IdxSize)
        };
        column.take(&groups.iter().map(pick).collect())
    };
    let others = rows.columns().par_iter();
    let others = others.filter(|column| column.name() != "lead_id");
    columns.extend(others.map(merged).collect::<PolarsResult<Vec<_>>>()?);
    let aliases_of = |own: &&[usize]| {
        own.iter()
            .flat_map(|&row| [ids[row], emails[row].filter(|text| text.contains('@'))])
            .flatten()
            .collect::<PlIndexSet<_>>()
    };
    let aliases: Vec<(&str, &String)> = groups
        .par_iter()
        .zip(&names)
        .flat_map_iter(|(own, name)| aliases_of(own).into_iter().map(move |alias| (alias, name)))
        .collect();
    let aliases = vec![
        frame::text_column("alias", aliases.iter().map(|own| own.0)),
        frame::text_column("lead_id", aliases.iter().map(|own| own.1)),
    ];
    Ok((
        DataFrame::new_infer_height(columns)?,
        DataFrame::new_infer_height(aliases)?,
    ))
}

/// Those that more than [`MAX_ENTRIES`] ids have.
fn shared_addresses(names: &[Names]) -> PlHashSet<Key> {
    let has_both = |own: &&Names| own.id != NOTHING && own.email != NOTHING;
    let mut pairs = Vec::from_iter(
        names
            .iter()
            .filter(has_both)
            .map(|own| (own.email.0, own.id.0)),
    );
    pairs.par_sort_unstable();
    pairs.dedup();
    let holders = pairs.chunk_by(|a, b| a.0 == b.0);
    (holders
        .filter(|ids| ids.len() > MAX_ENTRIES)
        .map(|ids| Key(ids[0].0)))
    .collect()
}

fn cleaned(leads: &DataFrame) -> Result<DataFrame> {
    let clean = |column: &Column| {
        let name = column.name().as_str();
        if name != "lead_id" && !column.dtype().is_string() {
            return Ok(column.clone());
        }
        let tidy = |text: &str| {
            (name == "email")
                .then(|| normalise::email(text))
                .flatten()
                .unwrap_or_else(|| text.trim().into())
        };
        let texts = column.cast(&DataType::String)?;
        Ok(frame::optional_text_column(
            name,
            texts
                .str()?
                .iter()
                .map(|text| text.map(tidy).filter(|text| !text.is_empty())),
        ))
    };
    Ok(DataFrame::new(
        leads.height(),
        leads
            .columns()
            .par_iter()
            .map(clean)
            .collect::<Result<_>>()?,
    )?)
}

/// By time, and then by everything else, so that the order of the file decides nothing.
fn in_order(rows: DataFrame) -> Result<DataFrame> {
    let sortable = rows
        .columns()
        .iter()
        .filter(|column| !column.dtype().is_nested() && !column.dtype().is_null());
    let mut order: Vec<PlSmallStr> = sortable.map(|column| column.name().clone()).collect();
    order.sort_by_key(|name| (name != "created_at", name != "lead_id", name.clone()));
    marketkit_core::order::sorted(rows, order)
}

/// The outcome is left out, so that a lead keeps its name when it converts.
fn name_by_values(rows: &DataFrame, row: usize) -> Result<String> {
    let cell = |column: &Column| {
        Ok(format!(
            "{}={}",
            column.name(),
            frame::text(&column.get(row)?).unwrap_or_default()
        ))
    };
    let mut cells: Vec<String> = rows
        .columns()
        .iter()
        .filter(|column| column.name() != "converted")
        .map(cell)
        .collect::<Result<_>>()?;
    cells.sort();
    Ok(format!("lead-{}", &sha256(&cells.join("\0"))[..12]))
}

/// Leaves [`GROUPED`] and [`SHARED`], holding only each row's [`Names`].
fn group(tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
    let input = tables.get("input")?;
    let schema = frame::schema_of(&input)?;
    let names = ["lead_id", "email"].map(|name| frame::text_or_null(&schema, name).alias(name));
    let rows = input
        .clone()
        .with_columns(names)
        .select([col("lead_id"), col("email")]);
    let names = Vec::with_capacity(frame::count(input.clone())? as usize);
    let names = frame::fold_batches(rows, true, names, |names, batch| {
        names.extend(Names::of(&cleaned(&batch)?)?);
        Ok(())
    })?;
    let shared = shared_addresses(&names);
    // Leads whose short hashes agree only meet in a shard, which tells them apart.
    let people = people_of(
        names
            .iter()
            .map(|own| own.ties(&shared).map(|key| key.mixed(0))),
    );
    let label = move |mut batch: DataFrame| {
        let places = batch.drop_in_place(GROUP)?;
        let people = Vec::from_iter(
            places
                .idx()?
                .into_no_null_iter()
                .map(|own| people[own as usize]),
        );
        let nameless = cleaned(&batch.filter(&people.iter().map(Person::is_err).collect())?)?;
        // Those that would get one name must meet.
        let mut names = (0..nameless.height()).map(|row| name_by_values(&nameless, row));
        let group = |person: Person| match person {
            Ok(first) => Ok(first as IdxSize),
            Err(_) => {
                Ok(Key::of(&names.next().transpose()?.unwrap_or_default()).mixed(0) as IdxSize)
            }
        };
        let groups: Vec<IdxSize> = people.into_iter().map(group).collect::<Result<_>>()?;
        batch.insert_column(0, Column::new(GROUP.into(), groups))?;
        Ok(batch)
    };
    Ok(Tables::of([
        (
            GROUPED,
            frame::map_batches(input.with_row_index(GROUP, None), None, label),
        ),
        (
            SHARED,
            note(&Vec::from_iter(shared.iter().map(|key| key.0)))?,
        ),
    ]))
}

fn merge_groups(tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
    let rows = frame::collect(tables.get(GROUPED)?.drop(cols([GROUP])))?;
    let (leads, aliases) = merged(&rows, &tables.note::<Vec<u128>>(SHARED)?)?;
    Ok(Tables::of([
        (LEADS, leads.lazy()),
        (ALIASES, aliases.lazy()),
    ]))
}

/// Trims texts, and merges the leads that share a `lead_id` or an `email`.
///
/// A lead has its first row's id and `created_at`, has `converted` if any row has, and otherwise
/// has each column's latest value. Without an id, it is named by its address, or else by a hash of
/// its values.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergeLeads {}

impl StageConfig for MergeLeads {
    const NAME: &'static str = "merge_leads";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"leads\"\naliases = \"lead_aliases\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table, with any of `lead_id`, `email`, `created_at` and `converted`.",
        ),
        TableParameter::output(
            "aliases",
            "A table to write each id and address to, as `alias`, with the `lead_id` that it now has.",
        ),
    ];
}

impl Stage for MergeLeads {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", fields()).holding_all_columns(BYTES_PER_ROW),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let merge = Pass::new(Scope::key(GROUP), merge_groups).over(GROUPED, BYTES_PER_ROW);
        vec![
            (Pass::new(Scope::Global, group).with("input", 300)).only_to_split(),
            merge.holding_all_columns().with(SHARED, 0).only_to_split(),
        ]
    }

    fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        outputs: Outputs<Schema>,
        _: &Context,
    ) -> Result<Outputs<Lineage>> {
        let names =
            ColumnLineage::first_of(&inputs.get("input")?.columns_among(&["lead_id", "email"]))
                .reformatted();
        let mut tables = lineage::by_name(self, inputs, outputs)?;
        tables.main.set("lead_id", names.clone());
        for (_, aliases) in &mut tables.side {
            aliases.set("lead_id", names.clone());
            aliases.set("alias", names.clone());
        }
        Ok(tables)
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (leads, aliases) = match inputs.optional(LEADS) {
            Some(leads) => (leads, inputs.get(ALIASES)?),
            None => merge_leads(inputs.get("input")?).map(|own| (own.0.lazy(), own.1.lazy()))?,
        };
        let (rows, left) = (
            frame::count(inputs.get("input")?)?,
            frame::count(leads.clone())?,
        );
        let mut findings = Findings::default();
        findings.drop_rows(
            (rows - left) as usize,
            "merged with another of the same id or address",
        );
        findings.headlines.extend((rows > left).then(|| {
            format!(
                "{} are {}, once those with the same id or address are merged.",
                words::counted(rows, "row"),
                words::counted(left, "lead")
            )
        }));
        Ok(Outcome::new(leads, findings).with_side("aliases", aliases))
    }
}
