//! The job step over [`Sql`].

use std::sync::OnceLock;

use marketkit_core::findings::Findings;
use marketkit_core::lineage::Lineage;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Field, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame, require_fields,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::chart::LineChart;
use crate::{Sql, scope};

/// Runs one SELECT over the project's tables.
///
/// The step runs after those whose tables it reads.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlStep {
    /// The query. `query_file = "sql/name.sql"` reads it from a file of the project instead.
    query: String,
    /// A column whose values the query keeps apart, such as `customer_id`. After a change, only the
    /// rows of the values that changed are redone. It is verified on the query.
    key: Option<String>,
    /// A sentence for the report's findings, said once for each of the first 5 rows. `{column}` is that column's value.
    say: Option<String>,
    /// Draws the result in the report as lines over time, in place of a table.
    chart: Option<LineChart>,
    #[serde(skip)]
    parsed: OnceLock<Result<Sql>>,
}

const MAX_SENTENCES: usize = 5;

impl StageConfig for SqlStep {
    const NAME: &'static str = "sql";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"query = """
select date_trunc('month', ordered_at) as month, sum(amount) as revenue,
       sum(sum(amount)) over (order by date_trunc('month', ordered_at)) as to_date
from orders
group by 1""""#;
}

impl SqlStep {
    fn sql(&self) -> Result<&Sql> {
        self.parsed.get_or_init(|| Sql::parse(&self.query)).as_ref().map_err(|error| error.clone().about("query"))
    }

    fn plan(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<LazyFrame> {
        let sql = self.sql()?;
        if let Some((key, table)) = self.key.as_ref().zip(sql.tables().next()) {
            scope::verify_key(sql, key, (table, frame::schema_of(&inputs.get(table)?)?), context)?;
        }
        sql.plan(inputs, context).map_err(|error| error.about("query"))
    }
}

impl Stage for SqlStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let sql = self.sql()?;
        if let Some(key) = self.key.as_ref().filter(|_| sql.tables().count() != 1) {
            return Err(scope::not_a_key(key, "it must read exactly one table"));
        }
        let key: Vec<Field> = self.key.iter().map(|key| Field::any(key).named_by("key")).collect();
        let held = [scope::bytes_per_row(sql, self.key.is_some())].into_iter().chain(std::iter::repeat(0));
        Ok(sql
            .tables()
            .zip(held)
            .map(|(table, bytes)| Input::new("query", table, key.clone()).holding(bytes))
            .collect())
    }

    fn schemas(&self, inputs: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        let empty = inputs.0.iter().map(|(name, schema)| (name.clone(), DataFrame::empty_with_schema(schema).lazy()));
        let schema = frame::schema_of(&self.plan(&empty.collect(), context)?)?;
        let named = self.say.iter().flat_map(|sentence| sentence.split(['{', '}']).skip(1).step_by(2));
        require_fields(&schema, &named.map(|column| Field::any(column).named_by("say")).collect::<Vec<_>>())?;
        require_fields(&schema, &self.chart.iter().flat_map(LineChart::fields).collect::<Vec<_>>())?;
        Ok(Outputs::only(schema))
    }

    fn lineage(&self, inputs: &Tables<Lineage>, _: Outputs<Schema>, context: &Context) -> Result<Outputs<Lineage>> {
        self.sql()?.trace(inputs, context)?.lineage().map(Outputs::only)
    }

    fn scope(&self) -> Scope {
        match &self.key {
            _ if self.say.is_some() || self.chart.is_some() => Scope::Global,
            Some(key) => Scope::Key(vec![key.clone()]),
            None if self.sql().is_ok_and(scope::is_row_by_row) => Scope::Row,
            None => Scope::Global,
        }
    }

    fn sorts(&self) -> bool {
        self.sql().is_ok_and(|sql| sql.query.order_by.is_some())
    }

    fn depends_on_time(&self) -> bool {
        self.sql().is_ok_and(|sql| sql.reads_run_time)
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let plan = self.plan(inputs, context)?;
        if self.say.is_none() && self.chart.is_none() {
            return Ok(Outcome::new(plan, Findings::default()));
        }
        let (rows, mut findings) = (plan.collect()?, Findings::default());
        if let Some(sentence) = &self.say {
            findings.headlines =
                (0..rows.height().min(MAX_SENTENCES)).map(|row| fill(sentence, &rows, row)).collect::<Result<_>>()?;
        }
        if let Some(chart) = &self.chart {
            findings.exhibits.extend(chart.draw(&rows, context.timezone)?);
        }
        Ok(Outcome::new(rows.lazy(), findings))
    }
}

fn fill(sentence: &str, rows: &DataFrame, row: usize) -> Result<String> {
    let piece = |(index, piece): (usize, &str)| {
        Ok(if index % 2 == 0 { piece.into() } else { frame::for_people(piece, &rows.column(piece)?.get(row)?) })
    };
    sentence.split(['{', '}']).enumerate().map(piece).collect()
}
