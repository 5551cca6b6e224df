//! Channels from source, medium, campaign and click ids.

mod ga4;

use std::collections::BTreeMap;

use derive_setters::Setters;
use marketkit_core::codes::Coder;
use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;
use regex::{Regex, RegexBuilder};

const UNASSIGNED: &str = "Unassigned";
const TAGS: [&str; 3] = ["source", "medium", "campaign"];

/// A channel, and what a row must have to be in it. Each pattern is a regular expression for the
/// whole value, in any letter case.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Setters)]
#[serde(deny_unknown_fields)]
#[setters(strip_option, into)]
#[must_use]
pub struct ChannelRule {
    /// The channel.
    #[setters(skip)]
    channel: String,
    /// One of `sites` that the source must be.
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<String>,
    /// A pattern for the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    /// A pattern for the medium.
    #[serde(skip_serializing_if = "Option::is_none")]
    medium: Option<String>,
    /// A pattern for the campaign.
    #[serde(skip_serializing_if = "Option::is_none")]
    campaign: Option<String>,
    /// A pattern for the names of columns, one of which must have a value.
    #[serde(skip_serializing_if = "Option::is_none")]
    click_id: Option<String>,
}

impl ChannelRule {
    /// A rule for `channel`, without conditions yet.
    pub fn new(channel: &str) -> Self {
        Self {
            channel: channel.into(),
            ..Self::default()
        }
    }
}

/// Groups rows into channels by their `source`, `medium`, `campaign` and click ids.
///
/// Writes the input's columns and `channel`. A channel that a row already has stays as it is.
/// Otherwise the first rule that the row meets gives it, and without one it is "Unassigned".
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Channels {
    /// The column that holds a channel already, if it is not `channel`.
    given: Option<String>,
    /// The channel of a row with no tag at all. Unset, it stays empty, and the row is no touch.
    untagged: Option<String>,
    /// The column of the source, if it is not `source`: `platform`, for ad reports.
    source: Option<String>,
    /// Whether a row that meets no rule has its source for a channel, and not "Unassigned".
    keep_source: bool,
    /// The rules, in order. Unset, they follow the default channel groups of Google Analytics 4.
    rules: Vec<ChannelRule>,
    /// Lists of sites by kind, with `|` between names. A name also stands for its domains, such as
    /// `www.google.co.uk`.
    sites: BTreeMap<String, String>,
}

/// A rule's tests, each of the tag with that index, and the columns of click ids that it accepts.
struct Matcher {
    channel: String,
    tests: Vec<(usize, Regex)>,
    click_ids: Option<u64>,
}

impl Default for Channels {
    fn default() -> Self {
        Self {
            given: None,
            untagged: None,
            source: None,
            keep_source: false,
            rules: ga4::rules(),
            sites: ga4::sites(),
        }
    }
}

impl Channels {
    /// The default channel groups of Google Analytics 4. As there, a row without any tag is direct.
    pub fn ga4() -> Self {
        Self::default().untagged(Some("Direct"))
    }

    /// Puts a rule before all others.
    pub fn first(mut self, rule: ChannelRule) -> Self {
        self.rules.insert(0, rule);
        self
    }

    /// The channel of a row without source, medium, campaign or click id. `None` leaves it null.
    pub fn untagged(self, channel: Option<&str>) -> Self {
        Self {
            untagged: channel.map(str::to_owned),
            ..self
        }
    }

    /// `rows` with the column `channel`. Of `source`, `medium`, `campaign` and the click ids, it
    /// reads those that are there.
    pub fn assign(&self, rows: impl IntoFrame) -> Result<LazyFrame> {
        let rows = rows.into_plan();
        let schema = frame::schema_of(&rows)?;
        let (matchers, click_columns) = self.matchers(&schema)?;
        let text = |name: &str| frame::named(name).cast(DataType::String);
        let given_column = self.given.as_deref().unwrap_or("channel");
        let given = frame::text_or_null(&schema, given_column);
        let columns = [self.source.as_deref().unwrap_or(TAGS[0]), TAGS[1], TAGS[2]];
        let tags: Vec<usize> = (0..TAGS.len())
            .filter(|&tag| schema.contains(columns[tag]))
            .collect();
        let (untagged, keep_source) = (self.untagged.clone(), self.keep_source);
        if click_columns.is_empty() && tags.is_empty() {
            let is_given =
                given_column == "channel" && schema.get("channel") == Some(&DataType::String);
            if is_given
                && (untagged.is_none()
                    || frame::count(rows.clone().filter(col("channel").is_null()))? == 0)
            {
                return Ok(rows);
            }
            let channel = untagged.map_or(given.clone(), |channel| given.fill_null(lit(channel)));
            return Ok(rows.with_column(channel.alias("channel")));
        }
        let read: Vec<Expr> = tags
            .iter()
            .map(|&tag| columns[tag])
            .chain(click_columns.iter().map(String::as_str))
            .map(text)
            .collect();
        let group = move |columns: &mut [Column]| {
            let texts = columns.iter().map(Column::str);
            let texts = texts.collect::<PolarsResult<Vec<_>>>()?;
            let (tagged, clicked) = texts.split_at(tags.len());
            let mut kinds = vec![([0; 3], 0_u64); columns[0].len()];
            let mut names = [(); 3].map(|()| vec![""]);
            let mut coders = <[Coder; 3]>::default();
            for (&tag, texts) in tags.iter().zip(tagged) {
                let codes = coders[tag].code_all(texts);
                (kinds.iter_mut().zip(codes)).for_each(|(kind, code)| kind.0[tag] = code + 1);
            }
            for (names, coder) in names.iter_mut().zip(&coders) {
                let texts = coder.texts().map(str::trim);
                names.extend(texts.map(|text| if is_unset(text) { "" } else { text }));
            }
            for (bit, ids) in clicked.iter().enumerate() {
                for (kind, id) in kinds.iter_mut().zip(ids.iter()) {
                    kind.1 |= u64::from(id.is_some_and(|id| !is_unset(id.trim()))) << bit;
                }
            }
            let mut distinct = PlIndexSet::default();
            let places = kinds
                .into_iter()
                .map(|kind| distinct.insert_full(kind).0 as IdxSize);
            let places = IdxCa::from_vec("".into(), places.collect());
            let channel = |(codes, clicks): ([u32; 3], u64)| {
                let values = [0, 1, 2].map(|tag| names[tag][codes[tag] as usize]);
                match matchers.iter().find(|matcher| matcher.fits(values, clicks)) {
                    _ if values == [""; 3] && clicks == 0 => untagged.as_deref(),
                    Some(matcher) => Some(matcher.channel.as_str()),
                    // A campaign alone does not say that someone arrived.
                    None if values[..2] == [""; 2] && clicks == 0 => untagged.as_deref(),
                    None if keep_source && !values[0].is_empty() => Some(values[0]),
                    None => Some(UNASSIGNED),
                }
            };
            frame::optional_text_column("channel", distinct.into_iter().map(channel)).take(&places)
        };
        let grouped = read[0].clone().map_many(group, &read[1..], |_, _| {
            Ok(Field::new("channel".into(), DataType::String))
        });
        Ok(rows.with_column(coalesce(&[given, grouped]).alias("channel")))
    }

    /// Also the columns of click ids, in the order of the bits that stand for them.
    fn matchers(&self, schema: &Schema) -> Result<(Vec<Matcher>, Vec<String>)> {
        let (mut matchers, mut click_columns) = (Vec::new(), PlIndexSet::<String>::default());
        for (index, rule) in self.rules.iter().enumerate() {
            let in_rule = |key: &'static str| {
                move |error: Error| error.about(key).about(index).about("rules")
            };
            let mut tests = Vec::new();
            for (tag, pattern) in [&rule.source, &rule.medium, &rule.campaign]
                .into_iter()
                .enumerate()
            {
                if let Some(pattern) = pattern {
                    tests.push((tag, full_match(pattern).map_err(in_rule(TAGS[tag]))?));
                }
            }
            if let Some(kind) = &rule.site {
                let Some(names) = self.sites.get(kind) else {
                    let error =
                        Error::usage(format!("there are no sites called {}", words::quoted(kind)));
                    return Err(in_rule("site")(
                        error.fix(words::suggest(kind, self.sites.keys())),
                    ));
                };
                let names = names
                    .split('|')
                    .map(regex::escape)
                    .collect::<Vec<_>>()
                    .join("|");
                // Subdomains of one or two letters are languages and link shims; `mail.google.com`
                // is no search.
                let site = format!(
                    r"(https?://)?((www|search|mobile|web|out|[a-z]{{1,2}})\.)*({names})(\.[a-z]{{2,3}}){{0,2}}/?"
                );
                tests.push((0, full_match(&site)?));
            }
            let click_id = rule
                .click_id
                .as_deref()
                .map(full_match)
                .transpose()
                .map_err(in_rule("click_id"))?;
            let columns = click_id.map(|pattern| {
                schema
                    .iter_names()
                    .filter(|name| pattern.is_match(name))
                    .map(|name| click_columns.insert_full(name.to_string()).0)
                    .collect::<Vec<_>>()
            });
            if click_columns.len() > 64 {
                return Err(in_rule("click_id")(
                    Error::usage("the `click_id` patterns match more than 64 columns")
                        .fix("make them match at most 64"),
                ));
            }
            matchers.push(Matcher {
                channel: rule.channel.clone(),
                tests,
                click_ids: columns.map(|columns| columns.iter().map(|bit| 1 << bit).sum()),
            });
        }
        Ok((matchers, click_columns.into_iter().collect()))
    }
}

impl StageConfig for Channels {
    const NAME: &'static str = "channels";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "visits"
untagged = "Direct"
rules = [
  { channel = "Brand Search", site = "search", medium = "cpc", campaign = "brand.*" },
  { channel = "Paid Search", click_id = "gclid" },
]"#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table of touches or events.",
    )];
}

impl Stage for Channels {
    fn inputs(&self) -> Result<Vec<Input>> {
        let named = [("given", &self.given), ("source", &self.source)].into_iter();
        let fields = named.filter_map(|(parameter, name)| {
            Some(marketkit_core::Field::any(name.as_ref()?).named_by(parameter))
        });
        Ok(vec![Input::of("input", fields.collect()).holding(0)])
    }

    fn scope(&self) -> Scope {
        Scope::Row
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Ok(Outcome::new(
            self.assign(inputs.get("input")?)?,
            Findings::default(),
        ))
    }
}

impl Matcher {
    fn fits(&self, tags: [&str; 3], clicks: u64) -> bool {
        self.click_ids.is_none_or(|accepted| clicks & accepted != 0)
            && self
                .tests
                .iter()
                .all(|(tag, pattern)| pattern.is_match(tags[*tag]))
    }
}

/// Empty, or what a program writes for that.
fn is_unset(cell: &str) -> bool {
    [
        "",
        "null",
        "nan",
        "n/a",
        "na",
        "none",
        "undefined",
        "(not set)",
        "-",
    ]
    .iter()
    .any(|word| cell.eq_ignore_ascii_case(word))
}

fn full_match(pattern: &str) -> Result<Regex> {
    let checked = Regex::new(pattern).and_then(|_| {
        RegexBuilder::new(&format!("^(?:{pattern})$"))
            .case_insensitive(true)
            .build()
    });
    checked.map_err(|error| {
        let cause = error.to_string();
        Error::usage(format!(
            "{} is not a regular expression: {}",
            words::quoted(pattern),
            cause.rsplit("error: ").next().unwrap_or_default()
        ))
        .fix("write one such as 'cpc|paid.*', with `\\` before a bracket or dot that stands for itself")
    })
}
