//! A table that travels between parties. Its row 0 says what it is, and has a checksum of the
//! others.

use marketkit_contacts::normalise;
use marketkit_core::prelude::*;
use marketkit_core::privacy::Terms;
use sha2::{Digest, Sha256};

const FORMAT: u32 = 1;
pub(super) const OWN_COLUMNS: [&str; 2] = ["row", "manifest"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// Ids under their owner's key, for the partner.
    Offer,
    /// The same under both keys, for the room.
    Reply,
    /// The owner's columns in the order of its offer, for the room.
    Attributes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    pub kind: Kind,
    /// Whose customers it is about, and the other company.
    pub owner: String,
    pub partner: String,
    /// The checksum of the offer whose rows it follows.
    pub offer: String,
    /// Tells the keys apart that it is under: the owner's, then the partner's.
    pub keys: Vec<String>,
    pub terms: Option<Terms>,
    rows: usize,
    checksum: String,
}

pub(super) struct Package {
    pub manifest: Manifest,
    pub rows: DataFrame,
}

pub(super) fn fields() -> Vec<Field> {
    vec![
        Field::new("row", FieldType::Number),
        Field::new("manifest", FieldType::Text),
    ]
}

/// Of the values as text, which stays the same in any format that the package is saved in.
pub(super) fn checksum(rows: &DataFrame) -> Result<String> {
    let mut hash = Sha256::new();
    let mut columns = Vec::from_iter(rows.columns());
    columns.sort_by_key(|column| column.name());
    for column in columns {
        hash.update(column.name().as_bytes());
        let texts = if column.dtype().is_numeric() {
            column.cast(&money::DATA_TYPE)?
        } else {
            column.clone()
        }
        .cast(&DataType::String)?;
        for text in texts.str()?.iter() {
            hash.update(b"\0");
            hash.update(text.unwrap_or_default().trim().as_bytes());
        }
    }
    Ok(normalise::hex(&hash.finalize()))
}

impl Manifest {
    pub fn new(kind: Kind, owner: &str, partner: &str, offer: String, keys: Vec<String>) -> Self {
        Self {
            format: FORMAT,
            kind,
            owner: owner.into(),
            partner: partner.into(),
            offer,
            keys,
            terms: None,
            rows: 0,
            checksum: String::new(),
        }
    }

    pub fn seal(self, rows: &DataFrame) -> Result<DataFrame> {
        let manifest = serde_json::to_string(&Self {
            rows: rows.height(),
            checksum: checksum(rows)?,
            ..self
        })?;
        let places = IdxCa::from_iter_options(
            "".into(),
            [None]
                .into_iter()
                .chain((0..rows.height() as IdxSize).map(Some)),
        );
        let own = [
            frame::integer_column("row", 0..=rows.height() as i64),
            frame::optional_text_column(
                "manifest",
                (0..=rows.height()).map(|row| (row == 0).then_some(&manifest)),
            ),
        ];
        let others = rows.columns().iter().map(|column| column.take(&places));
        Ok(DataFrame::new_infer_height(
            own.into_iter()
                .map(Ok)
                .chain(others)
                .collect::<PolarsResult<_>>()?,
        )?)
    }
}

impl Package {
    /// Refuses all but a whole package of this kind about `owner`'s customers, made for a match
    /// with `partner`.
    pub fn open(table: &DataFrame, kind: Kind, owner: &str, partner: &str) -> Result<Self> {
        let what = format!(
            "the {} package of {owner}",
            format!("{kind:?}").to_lowercase()
        );
        let refuse = |cause: String| {
            Error::failed(format!("{what} {cause}"))
                .fix("ask for the file again, and check that it is saved under the right name")
        };
        require_fields(table.schema(), &fields())?;
        let table = table.sort(["row"], Default::default())?;
        let text = table.column("manifest")?.str()?.iter().next().flatten();
        let manifest = text
            .and_then(|text| serde_json::from_str::<Manifest>(text).ok())
            .filter(|own| own.format == FORMAT)
            .ok_or_else(|| refuse("has no manifest that this version can read".into()))?;
        if (
            manifest.kind,
            manifest.owner.as_str(),
            manifest.partner.as_str(),
        ) != (kind, owner, partner)
        {
            let kind = format!("{:?}", manifest.kind).to_lowercase();
            let [owner, other] =
                [&manifest.owner, &manifest.partner].map(|name| words::quoted(name));
            return Err(refuse(format!(
                "is in fact the {kind} package of {owner}, for a match with {other}"
            )));
        }
        let rows = DataFrame::new(table.height(), table.drop_many(OWN_COLUMNS).into_columns())?
            .slice(1, table.height());
        if rows.height() != manifest.rows {
            return Err(refuse(format!(
                "has {} of its {}: it is cut short, or mixed with another",
                words::thousands(rows.height()),
                words::counted(manifest.rows, "row")
            )));
        }
        if checksum(&rows)? != manifest.checksum {
            return Err(refuse("has been changed since it was made".into()));
        }
        Ok(Self { manifest, rows })
    }
}
