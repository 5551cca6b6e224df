//! The ids, addresses, phones and devices that are one person's alone.

use std::collections::BTreeSet;
use std::slice::from_ref;

use marketkit_contacts::devices::{CUSTOMER, DEVICE};
use marketkit_contacts::normalise::{address_key, id_key, phone_key};
use marketkit_contacts::{IdColumns, Identifier};
use marketkit_core::prelude::*;
use marketkit_store::{Files, Part};

/// An id, an address or a phone.
type Name = (Identifier, String);

/// `start`, and each id, address, phone and device that the sources give to that person and to
/// nobody else. Also returns how many addresses and phones they share.
pub(super) fn own_names<'a>(
    files: &Files,
    sources: impl Iterator<Item = (&'a Part, &'a IdColumns)>,
    start: &Name,
) -> Result<(Vec<Name>, usize)> {
    let mut rows: PlHashSet<Vec<Name>> = PlHashSet::new();
    for (part, columns) in sources.filter(|_| start.0.is_personal()) {
        let subjects: Vec<_> = columns
            .subjects()
            .filter_map(|(name, own)| Some((name, own.holds.iter().find(|own| own.is_personal())?)))
            .collect();
        if subjects.len() < 2 {
            continue;
        }
        let texts = subjects
            .iter()
            .map(|(name, _)| frame::named(name).cast(DataType::String));
        let plan = files
            .scan_stored(from_ref(part))?
            .select(texts.collect::<Vec<_>>());
        let distinct = frame::collect(plan.unique(None, UniqueKeepStrategy::Any))?;
        let columns = subjects
            .iter()
            .map(|(name, _)| frame::texts(&distinct, name))
            .collect::<Result<Vec<_>>>()?;
        let row = |row: usize| {
            subjects
                .iter()
                .zip(&columns)
                .filter_map(|((_, kind), cells)| Some(((*kind).clone(), cells[row]?.into())))
                .collect()
        };
        rows.extend((0..distinct.height()).map(row));
    }
    let normalised: Vec<(&Vec<Name>, Vec<Name>)> = rows
        .iter()
        .map(|row| (row, row.iter().filter_map(common_spelling).collect()))
        .collect();
    let is_shared = |name: &Name| name.0 == Identifier::Phone || name.0 == Identifier::id(DEVICE);
    let (first, customer) = (common_spelling(start), Identifier::id(CUSTOMER));
    // An address stands for the one customer who has it.
    let with_address = normalised.iter().filter(|(_, row)| {
        start.0 == Identifier::Email && row.iter().any(|name| Some(name) == first.as_ref())
    });
    let owners: BTreeSet<&Name> = with_address
        .flat_map(|(_, row)| row)
        .filter(|name| name.0 == customer)
        .collect();
    if owners.len() > 1 {
        let ids = words::short_list(owners.iter().map(|name| words::quoted(&name.1)), 5);
        return Err(
            Error::usage(format!("the customers {ids} have that address"))
                .fix("forget each who is meant with `marketkit forget customer ID`"),
        );
    }
    let (kind, person) = if start.0 == Identifier::Email {
        (&customer, owners.first().copied())
    } else {
        (&start.0, first.as_ref())
    };
    let is_another = |name: &Name| name.0 == *kind && Some(name) != person;
    let of_others: PlHashSet<&Name> = normalised
        .iter()
        .filter(|(_, row)| row.iter().any(is_another))
        .flat_map(|(_, row)| row)
        .collect();

    let mut own: PlHashSet<&Name> = first.iter().collect();
    let is_theirs = |row: &[Name], own: &PlHashSet<&Name>| {
        row.iter().any(|name| own.contains(name)) && !row.iter().any(is_another)
    };
    loop {
        let names = normalised
            .iter()
            .filter(|(_, row)| is_theirs(row, &own))
            .flat_map(|(_, row)| row);
        let more: Vec<&Name> = names
            .filter(|name| !is_shared(name) && !of_others.contains(name) && !own.contains(name))
            .collect();
        if more.is_empty() {
            break;
        }
        own.extend(more);
    }
    let (theirs, others): (Vec<_>, Vec<_>) =
        normalised.iter().partition(|(_, row)| is_theirs(row, &own));
    let named_others = others.iter().filter(|(_, row)| !row.iter().all(is_shared));
    let elsewhere: PlHashSet<&Name> = named_others.flat_map(|(_, row)| row).collect();
    let (mut names, mut shared) = (vec![start.clone()], PlHashSet::new());
    for name in theirs.iter().flat_map(|(row, _)| *row) {
        match common_spelling(name) {
            Some(common) if own.contains(&common) || !elsewhere.contains(&common) => {
                names.push(name.clone())
            }
            common => shared.extend(common.filter(|common| !matches!(common.0, Identifier::Id(_)))),
        }
    }
    Ok((names, shared.len()))
}

/// The spelling that all of its kind share. An id that is an address is that address.
fn common_spelling((identifier, value): &Name) -> Option<Name> {
    match (identifier, address_key(value)) {
        (Identifier::Phone, _) => Some((Identifier::Phone, phone_key(value)?)),
        (Identifier::Email, address) | (_, address @ Some(_)) => {
            Some((Identifier::Email, address?))
        }
        _ => Some((identifier.clone(), id_key(value)?)),
    }
}
