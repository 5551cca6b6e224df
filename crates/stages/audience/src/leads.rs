//! One row for each lead, however often they were entered.

use marketkit_contacts::normalise::{self, sha256};
use marketkit_contacts::people_of;
use marketkit_core::codes::Key;
use marketkit_core::lineage::{self, ColumnLineage, Lineage};
use marketkit_core::prelude::*;
use rayon::prelude::*;

/// An address that more ids than this have is a shop's or an office's, and not one lead's.
const MAX_ENTRIES: usize = 20;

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
    let leads = leads.into_rows()?;
    require_fields(leads.schema(), &fields())?;
    let rows = in_order(cleaned(&leads)?)?;
    let texts = |name: &str| {
        if rows.schema().contains(name) {
            frame::texts(&rows, name)
        } else {
            Ok(vec![None; rows.height()])
        }
    };
    let (ids, emails) = (texts("lead_id")?, texts("email")?);
    let shared = shared_addresses(&emails, &ids);
    let is_own =
        |email: &&str| !normalise::is_placeholder_address(email) && !shared.contains(email);
    let emails = Vec::from_par_iter(emails.par_iter().map(|email| email.filter(is_own)));
    let keys = |(id, email): (&Option<&str>, &Option<&str>)| {
        [
            id.and_then(normalise::id_key),
            email.and_then(normalise::address_key),
        ]
        .map(|key| Some(Key::of(&key?)))
    };
    let keys = Vec::from_par_iter(ids.par_iter().zip(&emails).map(keys));
    let people = people_of(keys.iter().map(|own| own.iter().flatten().copied()));
    let mut by_person = Vec::from_iter(0..rows.height());
    by_person.sort_by_key(|&row| people[row].unwrap_or_else(|own| own));
    let groups = Vec::from_iter(by_person.chunk_by(|&a, &b| people[a] == people[b]));

    let mut seen = PlHashMap::new();
    let mut name = |own: &&[usize]| {
        let named = own
            .iter()
            .find_map(|&row| ids[row])
            .or_else(|| emails[own[0]].filter(|_| keys[own[0]][1].is_some()));
        named.map_or_else(
            || named_by_values(&rows, own[0], &mut seen),
            |name| Ok(name.to_owned()),
        )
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
fn shared_addresses<'a>(emails: &[Option<&'a str>], ids: &[Option<&str>]) -> PlHashSet<&'a str> {
    let pair = |(email, id): (&Option<&'a str>, &Option<&str>)| {
        Some((Key::of((*email)?).0, Key::of((*id)?).0, (*email)?))
    };
    let mut pairs = Vec::from_par_iter(emails.par_iter().zip(ids).filter_map(pair));
    pairs.par_sort_unstable_by_key(|own| (own.0, own.1));
    pairs.dedup_by_key(|own| (own.0, own.1));
    let holders = pairs.chunk_by(|a, b| a.0 == b.0);
    (holders
        .filter(|ids| ids.len() > MAX_ENTRIES)
        .map(|ids| ids[0].2))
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

/// The outcome is left out, so that a lead keeps its name when it converts. Identical rows are
/// numbered.
fn named_by_values(
    rows: &DataFrame,
    row: usize,
    seen: &mut PlHashMap<String, usize>,
) -> Result<String> {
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
    let name = format!("lead-{}", &sha256(&cells.join("\0"))[..12]);
    let count = seen
        .entry(name.clone())
        .and_modify(|count| *count += 1)
        .or_insert(1);
    Ok(if *count == 1 {
        name
    } else {
        format!("{name}-{count}")
    })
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
        Ok(vec![Input::of("input", fields()).holding_all_columns(450)])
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
        let rows = frame::collect(inputs.get("input")?)?;
        let (leads, aliases) = merge_leads(&rows)?;
        let mut findings = Findings::default();
        findings.drop_rows(
            rows.height() - leads.height(),
            "merged with another of the same id or address",
        );
        findings
            .headlines
            .extend((rows.height() > leads.height()).then(|| {
                format!(
                    "{} are {}, once those with the same id or address are merged.",
                    words::counted(rows.height(), "row"),
                    words::counted(leads.height(), "lead")
                )
            }));
        Ok(Outcome::new(leads.lazy(), findings).with_side("aliases", aliases.lazy()))
    }
}
