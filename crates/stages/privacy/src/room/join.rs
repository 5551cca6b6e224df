//! The room's side: where the two companies' rows meet.

use marketkit_core::polars::prelude::*;
use marketkit_core::privacy::Terms;
use marketkit_core::{Error, Result, frame};

use super::IDS;
use super::package::{Kind, Package};

/// The people whom both companies have: `person_id`, `matched_by`, and each company's columns with its name in front; and both owners' terms.
/// Each side is a company's name, the reply that its partner made of its offer, and its attributes. The result is **not private** yet.
pub fn join_packages(sides: [(&str, &DataFrame, &DataFrame); 2]) -> Result<(DataFrame, Vec<Terms>)> {
    let open = |own: usize| {
        let ((name, reply, attributes), partner) = (sides[own], sides[1 - own].0);
        let (reply, attributes) = (
            Package::open(reply, Kind::Reply, name, partner)?,
            Package::open(attributes, Kind::Attributes, name, partner)?,
        );
        if reply.manifest.offer != attributes.manifest.offer {
            return Err(Error::failed(format!(
                "the attributes package of {name} and {partner}'s reply to it are of different offers"
            ))
            .fix(format!("have {name} send its latest offer and attributes, and {partner} its reply to that")));
        }
        Ok((reply, attributes))
    };
    let opened = [open(0)?, open(1)?];
    if !opened[0].0.manifest.keys.iter().eq(opened[1].0.manifest.keys.iter().rev()) {
        return Err(Error::failed(format!(
            "the reply packages of {} and {} are under different keys, so nobody would match",
            sides[0].0, sides[1].0
        ))
        .fix("one company's key has changed: have both run again, and send all their packages"));
    }

    let (mut pairs, mut is_taken) = (Vec::new(), opened.each_ref().map(|(reply, _)| vec![false; reply.rows.height()]));
    let ids = IDS
        .iter()
        .flat_map(|kind| opened.iter().map(|(reply, _)| reply.rows.column(kind)?.cast(&DataType::String)))
        .collect::<PolarsResult<Vec<_>>>()?;
    for (kind, ids) in IDS.into_iter().zip(ids.chunks(2)) {
        let places: PlHashMap<&str, usize> =
            ids[1].str()?.iter().zip(0..).filter_map(|(id, row)| Some((id?, row))).collect();
        for (id, rows) in ids[0].str()?.iter().zip(0..).filter_map(|(id, row)| Some((id?, [row, *places.get(id?)?]))) {
            if !is_taken[0][rows[0]] && !is_taken[1][rows[1]] {
                (is_taken[0][rows[0]], is_taken[1][rows[1]]) = (true, true);
                pairs.push((id, kind, rows));
            }
        }
    }
    let (mut columns, mut all_terms) = (own_columns(&pairs), Vec::new());
    for (side, (_, attributes)) in opened.iter().enumerate() {
        let (name, places) =
            (sides[side].0, IdxCa::from_iter_values("".into(), pairs.iter().map(|pair| pair.2[side] as IdxSize)));
        let terms = attributes.manifest.terms.clone().unwrap_or_default();
        for column in attributes.rows.columns() {
            if !terms.columns().any(|known| known == column.name().as_str()) {
                return Err(Error::failed(format!(
                    "the attributes package of {name} has the column `{}`, which its terms do not name",
                    column.name()
                ))
                .fix("ask for the file again"));
            }
            columns.push(column.take(&places)?.with_name(prefixed(name, column.name()).into()));
        }
        let [groups, measures, lookups] = [&terms.groups, &terms.measures, &terms.lookups]
            .map(|own| own.iter().map(|column| prefixed(name, column)).collect());
        all_terms.push(Terms { groups, measures, lookups, ..terms });
    }
    Ok((DataFrame::new_infer_height(columns)?, all_terms))
}

pub(super) fn own_columns(pairs: &[(&str, &str, [usize; 2])]) -> Vec<Column> {
    vec![
        frame::text_column("person_id", pairs.iter().map(|pair| pair.0)),
        frame::text_column("matched_by", pairs.iter().map(|pair| pair.1)),
    ]
}

pub(super) fn prefixed(owner: &str, column: &str) -> String {
    format!("{owner}_{column}")
}
