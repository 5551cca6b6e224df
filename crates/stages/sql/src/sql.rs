//! The library call and the stage.

use std::sync::OnceLock;

use marketkit_core::Need;
use marketkit_core::chart::OneOrMany;
use marketkit_core::lineage::Lineage;
use marketkit_core::order::SortColumn;
use marketkit_core::prelude::*;

use crate::footprint::Footprint;
use crate::kept_sums::{self, KeptSums};
use crate::parse::{Parsed, tokenize};
use crate::scope;

/// Runs one SELECT over the project's tables.
///
/// The step runs after those whose tables it reads.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    /// The query. `query_file = "sql/name.sql"` reads it from a file of the project instead.
    query: String,
    /// A column whose values the query keeps apart, such as `customer_id`, or several. After a change,
    /// only the rows of the values that changed are redone. It is verified on the query.
    key: Option<OneOrMany<String>>,
    /// Keep the sums and counts of a `GROUP BY` from run to run, and after a change add only the
    /// difference. It is verified on the query.
    #[serde(default)]
    keep_sums: bool,
    /// A sentence for the report's findings, said once for each of the first 5 rows. `{column}` is
    /// that column's value, and `{column:money}` has the currency too.
    say: Option<String>,
    /// The same, for the report's list of what to do next.
    action: Option<String>,
    #[serde(skip)]
    timezone: Tz,
    #[serde(skip)]
    parsed: OnceLock<Result<Parsed>>,
}

const MAX_SENTENCES: usize = 5;

impl StageConfig for Sql {
    const NAME: &'static str = "sql";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"query = """
select date_trunc('month', ordered_at) as month, sum(amount) as revenue,
       sum(sum(amount)) over (order by date_trunc('month', ordered_at)) as to_date
from orders
group by 1""""#;
    const QUERY: Option<&'static str> = Some("query");
}

impl Sql {
    /// Reads exactly one `SELECT`. Its tables and columns are looked up when it runs.
    pub fn parse(text: &str) -> Result<Self> {
        let parsed = OnceLock::from(Ok(Parsed::new(text)?));
        Ok(Self {
            query: text.into(),
            key: None,
            keep_sums: false,
            say: None,
            action: None,
            timezone: Tz::UTC,
            parsed,
        })
    }

    /// The zone of days and of times written without one. The default is UTC.
    #[must_use]
    pub fn timezone(self, timezone: Tz) -> Self {
        Self { timezone, ..self }
    }

    /// The tables that the query reads, in lower case.
    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.parsed().into_iter().flat_map(Parsed::tables)
    }

    /// Each file that the query reads: the name under which [`Sql::plan`] looks for its rows among
    /// the tables, and its path as typed.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        let files = self.parsed().into_iter().flat_map(|sql| &sql.files);
        files.map(|(key, path)| (key.as_str(), path.as_str()))
    }

    /// The result on `tables`, whose names match in any letter case.
    pub fn run<'a>(
        &self,
        tables: impl IntoIterator<Item = (&'a str, impl IntoFrame)>,
    ) -> Result<DataFrame> {
        let tables = tables
            .into_iter()
            .map(|(name, table)| (name.to_lowercase(), table.into_plan()))
            .collect();
        Ok(self
            .plan(&tables, &Context::new(self.timezone))?
            .collect()?)
    }

    /// The plan under a run's time zone and as-of day. Subqueries and windows are computed here.
    pub fn plan(&self, tables: &Tables<LazyFrame>, context: &Context) -> Result<LazyFrame> {
        (self.verified(tables, context)?.plan(tables, context))
            .map_err(|error| error.about("query"))
    }

    fn key(&self) -> &[String] {
        self.key.as_ref().map_or(&[], |key| &key.0)
    }

    fn verified(&self, tables: &Tables<LazyFrame>, context: &Context) -> Result<&Parsed> {
        let sql = self.parsed()?;
        for key in self.key() {
            scope::verify_key(sql, key, tables, context)?;
        }
        Ok(sql)
    }

    /// Whether its table needs all rows, or all groups, at once.
    fn is_global(&self) -> bool {
        self.say.is_some() || self.action.is_some() || self.keep_sums
    }

    fn parsed(&self) -> Result<&Parsed> {
        self.parsed
            .get_or_init(|| Parsed::new(&self.query))
            .as_ref()
            .map_err(|error| error.clone().about("query"))
    }
}

impl Stage for Sql {
    fn inputs(&self) -> Result<Vec<Input>> {
        let sql = self.parsed()?;
        if let Some(error) = &sql.not_for_jobs {
            return Err(error.clone().about("query"));
        }
        if let Some(key) = self.key().first().filter(|_| sql.tables().count() == 0) {
            return Err(scope::not_a_key(key, "it must read a table"));
        }
        if self.keep_sums {
            kept_sums::scope(sql, self.key())?;
        }
        let input = |(index, table)| {
            let key = self.key().iter().filter(|_| index == 0);
            let fields = key.map(|key| Field::any(key).named_by("key")).collect();
            let bytes = scope::bytes_per_row(sql, index, !self.key().is_empty());
            Input {
                follows_key: true,
                ..Input::new("query", table, fields).holding(bytes)
            }
        };
        Ok(sql.tables().enumerate().map(input).collect())
    }

    fn schemas(&self, inputs: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        let empty = inputs
            .0
            .iter()
            .map(|(name, schema)| (name.clone(), DataFrame::empty_with_schema(schema).lazy()));
        let empty: Tables<LazyFrame> = empty.collect();
        let schema = frame::schema_of(&self.plan(&empty, context)?)?;
        for pass in self.passes() {
            kept_sums::require_columns(
                &pass.scope,
                &frame::schema_of(&empty.get(&pass.split[0].0)?)?,
            )?;
            (pass.work)(&empty, context)?;
        }
        if let Some((name, _)) = schema.iter().find(|(_, dtype)| dtype.is_nested()) {
            return Err(Error::usage(format!(
                "a table cannot hold the list {}",
                words::quoted(name)
            ))
            .fix("make it text with array_to_string(…, ', '), or rows with unnest(…)")
            .about("query"));
        }
        for (parameter, sentence) in [("say", &self.say), ("action", &self.action)] {
            let named = sentence
                .iter()
                .flat_map(|sentence| sentence.split(['{', '}']).skip(1).step_by(2));
            require_fields(
                &schema,
                &named
                    .map(|piece| Field::any(placeholder(piece).0).named_by(parameter))
                    .collect::<Vec<_>>(),
            )?;
        }
        Ok(Outputs::only(schema))
    }

    fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        _: Outputs<Schema>,
        context: &Context,
    ) -> Result<Outputs<Lineage>> {
        self.parsed()?
            .trace(inputs, context)?
            .lineage()
            .map(Outputs::only)
    }

    fn properties(&self) -> Properties {
        let Ok(sql) = self.parsed() else {
            return Properties::default();
        };
        Properties {
            sorts: sql.query.order_by.is_some(),
            is_unordered: scope::is_unordered(sql),
            only_copies: scope::only_copies(sql).map(|mut copies| {
                copies.extend_from_slice(self.key());
                copies
            }),
            depends_on_time: sql.reads_run_time,
            ..Properties::default()
        }
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let add_up = |sql: &Parsed| {
            let scope = kept_sums::scope(sql, self.key()).ok()?;
            let pass = Pass::new(scope, |tables, context| {
                KeptSums::add_up(self.verified(tables, context)?, tables, context)
            });
            Some(
                pass.over(sql.tables().next()?, kept_sums::BYTES_PER_ROW)
                    .only_adding_up(),
            )
        };
        Vec::from_iter(
            self.parsed()
                .ok()
                .filter(|_| self.keep_sums)
                .and_then(add_up),
        )
    }

    fn scope(&self) -> Scope {
        match self.key() {
            _ if self.is_global() => Scope::Global,
            [] if self.parsed().is_ok_and(scope::is_row_by_row) => Scope::Row,
            [] => Scope::Global,
            key => Scope::Key(Vec::from_iter(
                PlIndexSet::from_iter(key).into_iter().cloned(),
            )),
        }
    }

    fn foresee(
        &self,
        inputs: &Tables<LazyFrame>,
        context: &Context,
        room: u64,
    ) -> Result<Option<Need>> {
        // Its pass splits the rows, and the groups are counted once they are stored.
        if self.keep_sums {
            return Ok(None);
        }
        let footprint = Footprint::new(&tokenize(&self.query)?, room);
        self.parsed()?.measure(inputs, context, &footprint)?;
        Ok(footprint.peak.into_inner())
    }

    fn possible_key(
        &self,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Option<String>> {
        match self.is_global() {
            true => Ok(None),
            false => scope::best_key(self.parsed()?, inputs, context),
        }
    }

    fn sorted_by(
        &self,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Option<Vec<SortColumn>>> {
        scope::sorted_by(self.parsed()?, inputs, context)
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let plan = match self.keep_sums {
            true => KeptSums::finish(self.parsed()?, inputs, context)?,
            false => self.plan(inputs, context)?,
        };
        if self.say.is_none() && self.action.is_none() {
            return Ok(Outcome::new(plan, Findings::default()));
        }
        let rows = plan.collect()?;
        let said = |sentence: &Option<String>| match sentence {
            Some(sentence) => (0..rows.height().min(MAX_SENTENCES))
                .map(|row| fill(sentence, &rows, row, context.currency.as_deref()))
                .collect(),
            None => Ok(Vec::new()),
        };
        let findings = Findings {
            headlines: said(&self.say)?,
            actions: said(&self.action)?,
            ..Findings::default()
        };
        Ok(Outcome::new(rows.lazy(), findings))
    }
}

/// The column that a sentence's `{…}` names, and whether it is money.
fn placeholder(piece: &str) -> (&str, bool) {
    piece
        .strip_suffix(":money")
        .map_or((piece, false), |column| (column, true))
}

fn fill(sentence: &str, rows: &DataFrame, row: usize, currency: Option<&str>) -> Result<String> {
    let piece = |(index, piece): (usize, &str)| {
        if index % 2 == 0 {
            return Ok(piece.into());
        }
        let (column, is_money) = placeholder(piece);
        let amount = is_money.then(|| frame::floats(rows, column)).transpose()?;
        Ok(match amount.and_then(|amounts| amounts[row]) {
            Some(amount) => Money::from_f64(amount).rounded(currency),
            None => frame::for_people(column, &rows.column(column)?.get(row)?),
        })
    };
    sentence.split(['{', '}']).enumerate().map(piece).collect()
}
