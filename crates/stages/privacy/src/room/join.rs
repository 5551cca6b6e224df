//! The room's side: where the two companies' rows meet.

use marketkit_core::prelude::*;
use marketkit_core::privacy::{Passage, Terms};

use super::package::{self, Kind, Package};
use super::{IDS, check_names};

/// The people whom both companies have: `person_id`, `matched_by`, and each company's columns with
/// its name in front; and both owners' terms. Each side is a company's name, the reply that its
/// partner made of its offer, and its attributes. The result is **not private** yet.
pub fn join_packages(
    sides: [(&str, impl IntoFrame, impl IntoFrame); 2],
) -> Result<(DataFrame, Vec<Terms>)> {
    let names = sides.each_ref().map(|side| side.0);
    check_names(names, "companies")?;
    let [first, second] = sides;
    let open = |(name, reply, attributes), partner: &str| {
        let reply = Package::open(&IntoFrame::into_rows(reply)?, Kind::Reply, name, partner)?;
        let attributes = Package::open(
            &IntoFrame::into_rows(attributes)?,
            Kind::Attributes,
            name,
            partner,
        )?;
        if reply.manifest.offer != attributes.manifest.offer {
            return Err(Error::failed(format!(
                "the attributes package of {name} and {partner}'s reply to it are of different offers"
            ))
            .fix(format!("have {name} send its latest offer and attributes, and {partner} its reply to that")));
        }
        Ok((reply, attributes))
    };
    let opened = [open(first, names[1])?, open(second, names[0])?];
    if !opened[0]
        .0
        .manifest
        .keys
        .iter()
        .eq(opened[1].0.manifest.keys.iter().rev())
    {
        return Err(Error::failed(format!(
            "the reply packages of {} and {} are under different keys, so nobody would match",
            names[0], names[1]
        ))
        .fix("one company's key has changed: have both run again, and send all their packages"));
    }

    let mut pairs = Vec::new();
    let mut is_taken = opened
        .each_ref()
        .map(|(reply, _)| vec![false; reply.rows.height()]);
    let ids = IDS
        .iter()
        .flat_map(|kind| {
            opened
                .iter()
                .map(|(reply, _)| reply.rows.column(kind)?.cast(&DataType::String))
        })
        .collect::<PolarsResult<Vec<_>>>()?;
    for (kind, ids) in IDS.into_iter().zip(ids.chunks(2)) {
        let places: PlHashMap<&str, usize> = ids[1]
            .str()?
            .iter()
            .zip(0..)
            .filter_map(|(id, row)| Some((id?, row)))
            .collect();
        for (id, rows) in ids[0]
            .str()?
            .iter()
            .zip(0..)
            .filter_map(|(id, row)| Some((id?, [row, *places.get(id?)?])))
        {
            if !is_taken[0][rows[0]] && !is_taken[1][rows[1]] {
                (is_taken[0][rows[0]], is_taken[1][rows[1]]) = (true, true);
                pairs.push((id, kind, rows));
            }
        }
    }
    let mut columns = own_columns(&pairs);
    let mut all_terms = Vec::new();
    for (side, (_, attributes)) in opened.iter().enumerate() {
        let name = names[side];
        let places =
            IdxCa::from_iter_values("".into(), pairs.iter().map(|pair| pair.2[side] as IdxSize));
        let terms = attributes.manifest.terms.clone().unwrap_or_default();
        for column in attributes.rows.columns() {
            if !terms.columns().any(|known| known == column.name().as_str()) {
                return Err(Error::failed(format!(
                    "the attributes package of {name} has the column `{}`, which its terms do not name",
                    column.name()
                ))
                .fix("ask for the file again"));
            }
            columns.push(
                column
                    .take(&places)?
                    .with_name(prefixed(name, column.name()).into()),
            );
        }
        let [groups, measures, lookups] = [&terms.groups, &terms.measures, &terms.lookups]
            .map(|own| own.iter().map(|column| prefixed(name, column)).collect());
        all_terms.push(Terms {
            groups,
            measures,
            lookups,
            ..terms
        });
    }
    Ok((DataFrame::new_infer_height(columns)?, all_terms))
}

fn own_columns(pairs: &[(&str, &str, [usize; 2])]) -> Vec<Column> {
    vec![
        frame::text_column("person_id", pairs.iter().map(|pair| pair.0)),
        frame::text_column("matched_by", pairs.iter().map(|pair| pair.1)),
    ]
}

fn prefixed(owner: &str, column: &str) -> String {
    format!("{owner}_{column}")
}

/// One company's packages.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Side {
    /// The company's name.
    company: String,
    /// The reply that its partner made of its offer.
    ids: String,
    /// Its package of columns.
    attributes: String,
}

/// In the room: matches two companies' blinded ids, by address and then by phone, and joins their
/// columns.
///
/// Writes `person_id`, `matched_by`, and each company's columns with its name in front. Private
/// steps on that table are held to both owners' terms.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchPackages {
    /// The two companies.
    companies: [Side; 2],
}

impl StageConfig for MatchPackages {
    const NAME: &'static str = "match_packages";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"companies = [
  { company = "brand", ids = "brand_ids", attributes = "brand_attributes" },
  { company = "publisher", ids = "publisher_ids", attributes = "publisher_attributes" },
]"#;
}

impl Stage for MatchPackages {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_names(
            self.companies.each_ref().map(|side| side.company.as_str()),
            "companies",
        )?;
        let tables = self
            .companies
            .iter()
            .flat_map(|side| [&side.ids, &side.attributes]);
        Ok(tables
            .map(|table| Input::new("companies", table, package::fields()))
            .collect())
    }

    fn properties(&self) -> Properties {
        Properties {
            passage: Some(Passage::Joins("person_id".into())),
            ..Properties::default()
        }
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        let mut schema = frame::columns_of(&DataFrame::new_infer_height(own_columns(&[]))?);
        for side in &self.companies {
            for (name, dtype) in inputs.get(&side.attributes)?.iter() {
                if !package::OWN_COLUMNS.contains(&name.as_str()) {
                    schema.with_column(prefixed(&side.company, name).into(), dtype.clone());
                }
            }
        }
        Ok(Outputs::only(schema))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let [first, second] = self.companies.each_ref().map(|side| {
            Ok::<_, Error>((
                side.company.as_str(),
                inputs.get(&side.ids)?,
                inputs.get(&side.attributes)?,
            ))
        });
        let (overlap, terms) = join_packages([first?, second?])?;
        Outcome::new(overlap.lazy(), Findings::default()).with_model(Some(&terms))
    }
}
