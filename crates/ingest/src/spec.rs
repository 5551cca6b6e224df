//! A source as `marketkit.toml` describes it.

use marketkit_core::prelude::*;

/// Files that load into the table of the source's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceSpec {
    /// A file, a folder or a glob, absolute or from the project's folder; or the same after
    /// `s3://`; or a table as `postgres://user@host/database?table=NAME&cursor=COLUMN`.
    pub path: String,
    /// Names of files in that folder to pass over. A `*` stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip: Vec<String>,
    /// Marks of the simulated files that `new` wrote. While the source has one of those files, its
    /// figures are labelled as simulated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub simulated: Vec<String>,
    /// The kind of source, such as "ads" or "orders". A vendor's export is then read by its layout,
    /// and one of another kind is passed over.
    pub kind: Option<String>,
    /// The one layout to read, such as "shopify-orders". Other vendors' exports are passed over.
    pub layout: Option<String>,
    /// The table's typed columns, by name. The files' other columns follow them.
    #[serde(default)]
    #[schemars(with = "std::collections::BTreeMap<String, FieldSpec>")]
    pub fields: PlIndexMap<String, FieldSpec>,
    /// The field that says when a row happened. A run sees no row after its as-of day, and a date
    /// in the future is a reject.
    pub event_time: Option<String>,
    /// A field that is empty in rows that are only planned, such as a media table's KPI. Such a row
    /// may be dated in the future, and does not move the as-of day.
    pub planned_unless: Option<String>,
    /// For reports of ad platforms: the field with the first day that a row covers, `event_time`
    /// being the last. A newer file then replaces an older one's rows for the same platform,
    /// account, period and campaign, ad set or ad.
    pub period_start: Option<String>,
    /// Each row says its currency, and a step converts them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mixed_currencies: bool,
    /// The amounts are those that the layout has in one currency, such as GA4's in dollars.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub converted: bool,
    /// In a file of orders that no layout describes, rows whose status is cancelled, failed or
    /// voided count too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_cancelled: bool,
    /// The field of money that `reconciliation` adds up.
    pub value: Option<String>,
    /// The field that names a thing of which a newer file may hold a newer version, such as an
    /// order.
    pub key: Option<String>,
    /// A row with a negative `value` is a refund of the thing with its key, not a newer version of
    /// it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refunds_share_key: bool,
    /// How to read 01/02/2025: "dmy", "mdy" or "ymd". Unset, each file's dates must settle it.
    pub date_order: Option<DateOrder>,
    /// How to read 1,234: "." or ",". Unset, each file's numbers must settle it.
    pub decimal_mark: Option<DecimalMark>,
    /// The character between cells. Unset, it is found for each file.
    pub separator: Option<char>,
    /// A label such as "utf-8" or "windows-1252". Unset, it is found for each file.
    pub encoding: Option<String>,
    /// The sheet to read in a workbook. Unset, it is the only one that has the columns.
    pub sheet: Option<String>,
    /// For files that share rows: "newer" keeps the newer file's, "keep_all" counts them all.
    /// Unset, it is "newer" with a `key`; without one, shared rows stop the run.
    pub overlap: Option<Overlap>,
    /// For a file that now starts later than it did: "keep" or "drop" the older rows. Unset, the
    /// run stops.
    pub overwritten: Option<Overwritten>,
    /// Overrides the project's for this source.
    pub max_reject_share: Option<f64>,
}

/// Where a field's values come from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldSpec {
    /// "id", "text", "money", "number", "float", "timestamp", "currency" or "flag".
    #[serde(rename = "type")]
    pub kind: FieldType,
    /// The column's header, in any letter case and spacing. Unset, it is the field's name, or what
    /// the file's layout says.
    pub column: Option<String>,
    /// Two other fields to multiply, instead of a column.
    pub product_of: Option<[String; 2]>,
    /// A row without a value is a "reject", stays ("keep"), or stays but is reconciled apart
    /// ("set_aside").
    #[serde(default)]
    pub if_empty: IfEmpty,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfEmpty {
    #[default]
    Reject,
    Keep,
    SetAside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    Newer,
    KeepAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overwritten {
    Keep,
    Drop,
}

pub fn check_reject_share(share: f64) -> Result<()> {
    let error = || {
        Error::usage("`max_reject_share` is not a share")
            .fix("give a number from 0 to 1, such as 0.05 for 5%")
            .about("max_reject_share")
    };
    (0.0..=1.0).contains(&share).then_some(()).ok_or_else(error)
}

impl SourceSpec {
    /// Checks what can be known without opening a file.
    pub fn check(&self) -> Result<()> {
        let numeric = [FieldType::Money, FieldType::Number];
        let refer = |name: &str, kinds: &[FieldType]| {
            let fitting = self
                .fields
                .iter()
                .filter(|(_, field)| kinds.contains(&field.kind))
                .map(|(name, _)| name);
            if fitting.clone().any(|known| known == name) {
                return Ok(());
            }
            Err(Error::usage(format!(
                "`{name}` is not a field that holds {}",
                kinds[0].describe()
            ))
            .fix(words::suggest(name, fitting)))
        };
        let references = [
            ("event_time", &self.event_time, &[FieldType::Timestamp][..]),
            ("period_start", &self.period_start, &[FieldType::Timestamp]),
            ("value", &self.value, &numeric),
            ("planned_unless", &self.planned_unless, &numeric),
            ("key", &self.key, &[FieldType::Id, FieldType::Text]),
        ];
        for (setting, name, kinds) in references {
            name.as_deref()
                .map_or(Ok(()), |name| refer(name, kinds))
                .map_err(|error| error.about(setting))?;
        }
        for (name, field) in &self.fields {
            let in_field = |error: Error| error.about(name).about("fields");
            if name.starts_with('_') || name.is_empty() {
                return Err(in_field(
                    Error::usage(format!("`{name}` cannot name a field"))
                        .fix("start the name with a letter"),
                ));
            }
            for factor in field.product_of.iter().flatten() {
                refer(factor, &numeric).map_err(in_field)?;
                if field.column.is_some()
                    || !numeric.contains(&field.kind)
                    || self.fields[factor].product_of.is_some()
                {
                    let error = Error::usage(format!("`{name}` cannot be this product"));
                    return Err(in_field(error.fix(
                        "give a money or number field either `column` or `product_of` two fields that have columns",
                    )));
                }
            }
        }
        self.max_reject_share.map_or(Ok(()), check_reject_share)?;
        if self.period_start.is_some() && (self.event_time.is_none() || self.kind.is_none()) {
            return Err(Error::usage("`period_start` needs `event_time` and `kind`")
                .fix("set them as `marketkit new ad-spend` does")
                .about("period_start"));
        }
        if self
            .separator
            .is_some_and(|separator| !separator.is_ascii() || "\"\r\n".contains(separator))
        {
            return Err(Error::usage("that character cannot separate cells")
                .fix("use \",\", \";\", \"|\" or \"\\t\"")
                .about("separator"));
        }
        if let Some(label) = self
            .encoding
            .as_ref()
            .filter(|label| encoding_rs::Encoding::for_label(label.as_bytes()).is_none())
        {
            return Err(Error::usage(format!("unknown encoding `{label}`"))
                .fix("use a label such as \"utf-8\", \"utf-16le\" or \"windows-1252\"")
                .about("encoding"));
        }
        Ok(())
    }

    /// The fields that are read from a column, each with that column's header.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &str)> {
        let read = self
            .fields
            .iter()
            .filter(|(_, field)| field.product_of.is_none());
        read.map(|(name, field)| (name.as_str(), field.column.as_deref().unwrap_or(name)))
    }
}
