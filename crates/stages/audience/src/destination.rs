//! Audiences as the files that Google, Meta and e-mail tools take.

use marketkit_contacts::normalise::{self, country, google_email, phone, sha256};
use marketkit_core::lineage::{self, ColumnLineage, Derivation, Lineage};
use marketkit_core::prelude::*;

use crate::consent;

const DETAILS: [&str; 6] = [
    "email",
    "phone",
    "first_name",
    "last_name",
    "country",
    "zip",
];

const LIST: &str = "#list";
const TALLIES: &str = "#tallies";

/// Whose rules to follow.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Customer Match.
    Google,
    /// Custom audiences.
    Meta,
    /// Plain addresses and names, under Mailchimp's headers.
    Email,
}

/// Writes each audience's members as one destination takes them, without the holdout and without
/// anyone who may not be contacted.
///
/// Writes `audience`, `customer_id`, the destination's columns, and those in `keep`. Values that
/// are already hashed stay as they are.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    /// "google" for Customer Match, "meta" for custom audiences, or "email" for an e-mail tool.
    format: Format,
    /// The country of people who have none, such as "US". Without one, only phones that start
    /// with + or 00 can be read.
    country: Option<String>,
    /// For "email": more columns, such as the offer.
    #[serde(default)]
    keep: Vec<String>,
}

/// The counts of one shard.
#[derive(Serialize, Deserialize)]
struct Tally {
    listed: usize,
    /// Members whom the destination could not find.
    unusable: usize,
    unreadable_phones: usize,
}

impl Format {
    fn headers(self) -> &'static [&'static str] {
        match self {
            Self::Google => &[
                "Email",
                "Phone",
                "First Name",
                "Last Name",
                "Country",
                "Zip",
            ],
            Self::Meta => &["email", "phone", "fn", "ln", "country", "zip"],
            Self::Email => &["Email Address", "First Name", "Last Name"],
        }
    }
}

fn detail_fields() -> Vec<Field> {
    DETAILS
        .map(|name| Field::new(name, FieldType::Id).optional())
        .into()
}

impl Destination {
    /// `country` is that of people who have none, such as "US". It decides how a phone without a
    /// country's code is read.
    pub fn new(format: Format, country: Option<&str>) -> Result<Self> {
        normalise::default_country(country)?;
        Ok(Self {
            format,
            country: country.map(str::to_owned),
            keep: Vec::new(),
        })
    }

    /// A row for each of `people`, who have any of `email`, `phone`, `first_name`, `last_name`,
    /// `country` and `zip`. It is all null for someone whom the destination could not find. This
    /// call knows nothing of consent.
    pub fn prepare(&self, people: impl IntoFrame) -> Result<DataFrame> {
        let default_country = normalise::default_country(self.country.as_deref())?;
        let people = frame::collect(typed_fields(people.into_plan(), &detail_fields(), Tz::UTC)?)?;
        let columns = DETAILS
            .iter()
            .map(|name| frame::texts(&people, name))
            .collect::<Result<Vec<_>>>()?;
        let rows: Vec<_> = (0..people.height())
            .map(|row| {
                self.row(
                    std::array::from_fn(|detail| columns[detail][row]),
                    default_country,
                )
            })
            .collect();
        let column = |(place, name): (usize, &&str)| {
            frame::optional_text_column(name, rows.iter().map(|row| row.as_ref()?[place].as_ref()))
        };
        Ok(DataFrame::new_infer_height(
            self.format
                .headers()
                .iter()
                .enumerate()
                .map(column)
                .collect(),
        )?)
    }

    /// The members who may be sent to. Each person's rows depend on nobody else's.
    fn list(&self, members: LazyFrame, consent: LazyFrame) -> Result<(DataFrame, Tally)> {
        let sent = members.filter(col("is_holdout").not());
        let mut rows =
            frame::collect(sent)?.sort(["audience", "customer_id"], Default::default())?;
        let allows = |column: &str, rows: &DataFrame| {
            let allowed =
                consent::allows(consent.clone(), column, &frame::texts(rows, "customer_id")?)?;
            Ok::<_, Error>(BooleanChunked::from_slice("".into(), &allowed))
        };
        rows = rows.filter(&allows("may_contact", &rows)?)?;
        if let Ok(phones) = rows.column("phone") {
            let none = Column::full_null("phone".into(), rows.height(), phones.dtype());
            rows.with_column(phones.zip_with(&allows("may_phone", &rows)?, &none)?)?;
        }
        let prepared = self.prepare(&rows)?;
        let is_found = prepared
            .columns()
            .iter()
            .map(Column::is_not_null)
            .reduce(|a, b| a | b)
            .unwrap_or_default();
        let read = prepared
            .columns()
            .iter()
            .find(|column| column.name().eq_ignore_ascii_case("phone"));
        let unreadable_phones = match (rows.column("phone"), read) {
            (Ok(given), Some(read)) => read.null_count() - given.null_count(),
            _ => 0,
        };
        let list = rows
            .select(["audience", "customer_id"])?
            .hstack(prepared.columns())?
            .hstack(rows.select(&self.keep)?.columns())?
            .filter(&is_found)?;
        let tally = Tally {
            listed: list.height(),
            unusable: is_found.num_falses(),
            unreadable_phones,
        };
        Ok((list, tally))
    }

    fn row(
        &self,
        [email, number, first, last, place, zip]: [Option<&str>; 6],
        default_country: Option<&str>,
    ) -> Option<Vec<Option<String>>> {
        let zip = zip.map(|zip| zip.trim().trim_start_matches('\''));
        let land = if let Some(place) = place {
            country(place)
        } else {
            default_country
        };
        let hash = |text: Option<&str>, normalise: &dyn Fn(&str) -> Option<String>| {
            hashed(text?, normalise)
        };
        let kept = |keeps: fn(&char) -> bool| {
            move |text: &str| Some(text.to_lowercase().chars().filter(keeps).collect())
        };
        let row = match self.format {
            Format::Email => {
                return Some(vec![
                    Some(normalise::email(email?)?),
                    first.map(str::to_owned),
                    last.map(str::to_owned),
                ]);
            }
            Format::Google => {
                let name = |text: &str| Some(text.to_lowercase());
                let zip = zip.filter(|zip| !zip.is_empty() && !normalise::is_hash(zip));
                let address = [
                    hash(first, &name),
                    hash(last, &name),
                    land.map(str::to_owned),
                    zip.map(|zip| padded(zip, land)),
                ];
                // Google takes a postal address only whole.
                let address = if address.contains(&None) {
                    Default::default()
                } else {
                    address
                };
                [
                    [
                        hash(email, &google_email),
                        hash(number, &|text| phone(text, land)),
                    ]
                    .as_slice(),
                    &address,
                ]
                .concat()
            }
            Format::Meta => {
                let name = kept(|c| c.is_alphabetic());
                let digits = |text: &str| Some(phone(text, land)?.replace('+', ""));
                let zip_code = |text: &str| {
                    let code: String = kept(|c| c.is_alphanumeric())(&padded(text, land))?;
                    Some(if land == Some("US") {
                        code.chars().take(5).collect()
                    } else {
                        code
                    })
                };
                vec![
                    hash(email, &normalise::email),
                    hash(number, &digits),
                    hash(first, &name),
                    hash(last, &name),
                    hash(place.or(land), &|_| land.map(str::to_lowercase)),
                    hash(zip, &zip_code),
                ]
            }
        };
        (row[0].is_some() || row[1].is_some() || !row[2..].contains(&None)).then_some(row)
    }
}

/// The hash of `text`, trimmed and normalised. A hash stays what it is.
fn hashed(text: &str, normalise: impl FnOnce(&str) -> Option<String>) -> Option<String> {
    let text = text.trim();
    if normalise::is_hash(text) {
        Some(text.to_lowercase())
    } else {
        normalise(text)
            .filter(|text| !text.is_empty())
            .map(|text| sha256(&text))
    }
}

/// Spreadsheets drop the zeros that start a US postal code.
fn padded(zip: &str, land: Option<&str>) -> String {
    if land == Some("US") {
        format!("{zip:0>5}")
    } else {
        zip.into()
    }
}

impl StageConfig for Destination {
    const NAME: &'static str = "destination";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"contacts\"\nconsent = \"consent\"\nformat = \"google\"\ncountry = \"US\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "`audience`, `customer_id`, `is_holdout`, and any of `email`, `phone`, `first_name`, `last_name`, `country` and `zip`.",
        ),
        TableParameter::input("consent", "The table of a `consent` step."),
    ];
}

impl Stage for Destination {
    fn inputs(&self) -> Result<Vec<Input>> {
        normalise::default_country(self.country.as_deref())?;
        if let Some(name) = self.keep.iter().find(|name| {
            self.format != Format::Email
                || ["phone", "audience", "customer_id"].contains(&name.as_str())
        }) {
            return Err(
                Error::usage(format!("`{name}` cannot be added to this list"))
                    .fix("remove it from `keep`")
                    .about("keep"),
            );
        }
        let own = [
            Field::new("audience", FieldType::Text),
            Field::new("customer_id", FieldType::Text),
            Field::new("is_holdout", FieldType::Flag),
        ];
        let fields = own.into_iter().chain(detail_fields()).chain(
            self.keep
                .iter()
                .map(|name| Field::any(name).named_by("keep")),
        );
        Ok(vec![Input::of("input", fields.collect()), consent::input()])
    }

    fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        outputs: Outputs<Schema>,
        _: &Context,
    ) -> Result<Outputs<Lineage>> {
        let input = inputs.get("input")?;
        let mut tables = lineage::by_name(self, inputs, outputs)?;
        let details = DETAILS
            .into_iter()
            .filter(|detail| self.format != Format::Email || *detail != "phone");
        for (header, detail) in self.format.headers().iter().zip(details) {
            let own = input.column(detail);
            let is_kept = ["email", "phone"].contains(&detail);
            tables.main.set(
                header,
                if is_kept {
                    own.reformatted()
                } else {
                    ColumnLineage::derived(Derivation::Computed, [&own])
                },
            );
        }
        Ok(tables)
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let list = Pass::new(Scope::key("customer_id"), |tables, _| {
            let (list, tally) = self.list(tables.get("input")?, tables.get("consent")?)?;
            Ok(Tables::of([(LIST, list.lazy()), (TALLIES, note(&tally)?)]))
        });
        vec![list.over("input", 1_000).over("consent", 52)]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let tallies: Vec<Tally> = inputs.notes(TALLIES)?;
        let sum = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
        let unusable = sum(|tally| tally.unusable);
        let mut findings = Findings::default();
        findings.drop_rows(
            unusable,
            "no address or phone that this destination can use",
        );
        if unusable > 0 && sum(|tally| tally.listed) == 0 {
            findings.warnings.push(format!(
                "The {:?} list is empty: no member has an address or a phone that it can use.",
                self.format
            ));
        }
        if let unread @ 1.. = sum(|tally| tally.unreadable_phones) {
            let hint = if self.country.is_none() {
                " Set `country` for those without a country's code."
            } else {
                ""
            };
            findings.warnings.push(format!(
                "Left out of the {:?} list as unreadable: {}.{hint}",
                self.format,
                words::counted(unread, "phone number")
            ));
        }
        Ok(Outcome::new(inputs.get(LIST)?, findings))
    }
}
