//! One company's side: its two rounds, and the only use of its key.

use std::fmt;

use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::{RistrettoPoint, Scalar};
use marketkit_contacts::{IdColumns, normalise};
use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use marketkit_core::privacy::{Secret, Terms};
use rayon::prelude::*;
use sha2::{Digest, Sha512};

use super::package::{Kind, Manifest, Package, checksum};
use super::{IDS, check_names};

const BATCH: usize = 256;

/// A company, with its key for one partner.
#[derive(Clone)]
pub struct Party {
    name: String,
    partner: String,
    key: Scalar,
}

/// The key is never printed.
impl fmt::Debug for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Party")
            .field("name", &self.name)
            .field("partner", &self.partner)
            .finish_non_exhaustive()
    }
}

fn wide_hash(parts: &[&[u8]]) -> [u8; 64] {
    let mut hash = Sha512::new().chain_update("marketkit clean room 1");
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

fn point(text: &str) -> Option<RistrettoPoint> {
    let byte = |place: usize| u8::from_str_radix(text.get(2 * place..2 * place + 2)?, 16).ok();
    let bytes: Vec<u8> = (0..32)
        .map(byte)
        .collect::<Option<_>>()
        .filter(|_| text.len() == 64)?;
    CompressedRistretto::from_slice(&bytes).ok()?.decompress()
}

impl Party {
    /// Each partner gets another key, so that two rooms cannot link their rows.
    pub fn new(name: &str, partner: &str, secret: &Secret) -> Self {
        let key = Scalar::from_bytes_mod_order_wide(&wide_hash(&[
            b"key",
            &secret.bytes,
            name.as_bytes(),
            partner.as_bytes(),
        ]));
        Self {
            name: name.into(),
            partner: partner.into(),
            key,
        }
    }

    /// Round one. From [`super::normalise_ids`], the offer for the partner, and for the room the
    /// columns that `terms` name.
    pub fn blind(&self, people: impl IntoFrame, terms: &Terms) -> Result<(DataFrame, DataFrame)> {
        check_names([&self.name, &self.partner], "company")?;
        let people = people.into_rows()?;
        let names: PlIndexSet<&String> = terms.columns().collect();
        let attributes = people.select(names)?;
        for column in attributes.columns() {
            refuse_identifiers(
                column,
                terms
                    .measures
                    .iter()
                    .any(|name| name == column.name().as_str()),
            )?;
        }
        let hashed = |kind: &str, id: &str| {
            Some(RistrettoPoint::from_uniform_bytes(&wide_hash(&[
                kind.as_bytes(),
                id.as_bytes(),
            ])))
        };
        let ids = self.raise(&people, hashed)?;
        // The order of the blinded ids says nothing of the people.
        let order = ids.columns()[0].arg_sort_multiple(
            &ids.columns()[1..],
            &SortMultipleOptions::default()
                .with_order_descending_multi([false; 2])
                .with_nulls_last_multi([true; 2]),
        )?;
        let ids = ids.take(&order)?;
        let attributes = if attributes.width() == 0 {
            DataFrame::new(ids.height(), Vec::new())?
        } else {
            attributes.take(&order)?
        };

        let offer = Manifest::new(
            Kind::Offer,
            &self.name,
            &self.partner,
            checksum(&ids)?,
            vec![self.key_name()],
        );
        let mut own = offer.clone();
        (own.kind, own.terms) = (
            Kind::Attributes,
            Some(Terms {
                owner: self.name.clone(),
                ..terms.clone()
            }),
        );
        Ok((offer.seal(&ids)?, own.seal(&attributes)?))
    }

    /// Round two. From the partner's offer, the reply for the room. It must not go back to the
    /// partner.
    pub fn reblind(&self, offer: impl IntoFrame) -> Result<DataFrame> {
        check_names([&self.name, &self.partner], "company")?;
        let Package { mut manifest, rows } =
            Package::open(&offer.into_rows()?, Kind::Offer, &self.partner, &self.name)?;
        manifest.kind = Kind::Reply;
        manifest.keys.push(self.key_name());
        manifest.seal(&self.raise(&rows, |_, text| point(text))?)
    }

    fn key_name(&self) -> String {
        normalise::hex(&wide_hash(&[b"name", self.key.as_bytes()])[..8])
    }

    /// Each id as a point, times the key. Doubling them too lets a batch share one inversion.
    fn raise(
        &self,
        rows: &DataFrame,
        read: impl Fn(&str, &str) -> Option<RistrettoPoint> + Sync,
    ) -> Result<DataFrame> {
        let cancellation = Cancellation::current();
        let column = |kind: &str| {
            let texts = rows.column(kind)?.cast(&DataType::String)?;
            let given: Vec<&str> = texts.str()?.iter().flatten().collect();
            let raise = |batch: &[&str]| {
                let points: Vec<RistrettoPoint> = batch
                    .iter()
                    .map(|text| Some(read(kind, text)? * self.key))
                    .collect::<Option<_>>()?;
                (!points.contains(&RistrettoPoint::default()))
                    .then(|| RistrettoPoint::double_and_compress_batch(&points))
            };
            let invalid = || {
                Error::failed(format!(
                    "the offer package of {} holds something that is not a blinded id",
                    self.partner
                ))
                .fix("ask for the file again")
            };
            let batches = given.par_chunks(BATCH).map(|batch| {
                cancellation.check()?;
                raise(batch).ok_or_else(invalid)
            });
            let raised: Vec<Vec<CompressedRistretto>> = batches.collect::<Result<_>>()?;
            let mut raised = raised
                .iter()
                .flatten()
                .map(|point| normalise::hex(point.as_bytes()));
            Ok(frame::optional_text_column(
                kind,
                texts
                    .str()?
                    .iter()
                    .map(|text| text.and_then(|_| raised.next())),
            ))
        };
        Ok(DataFrame::new_infer_height(
            IDS.into_iter().map(column).collect::<Result<_>>()?,
        )?)
    }
}

fn refuse_identifiers(column: &Column, is_measure: bool) -> Result<()> {
    let name = words::plain(column.name());
    let is_named = [
        "row",
        "manifest",
        "name",
        "firstname",
        "lastname",
        "fullname",
        "id",
    ]
    .contains(&name.as_str())
        || column.name().to_lowercase().ends_with("_id");
    let names_people = IdColumns::of_headers(&Schema::from_iter([column.field().into_owned()]))
        .subjects()
        .next()
        .is_some()
        || column.str().is_ok_and(|texts| {
            texts
                .iter()
                .flatten()
                .any(|text| normalise::address_key(text).is_some())
        });
    let is_too_fine = !is_measure && column.len() > 20 && 2 * column.n_unique()? > column.len();
    if is_named || names_people || is_too_fine {
        return Err(Error::failed(format!(
            "the column {} could identify people, so it cannot go to the room",
            words::quoted(column.name())
        ))
        .fix("leave it out, or put its values into a few bands first"));
    }
    Ok(())
}
