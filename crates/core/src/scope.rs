//! How work splits.

/// Which rows of a table some work must see together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Any split of the rows gives the same output rows.
    Row,
    /// Any split that keeps together the rows which agree in these columns gives the same output
    /// rows. The output has the columns too. One that the input lacks is passed over.
    Key(Vec<String>),
    /// It needs all rows at once.
    Global,
}

impl Scope {
    /// By one column, such as `customer_id`.
    pub fn key(column: &str) -> Self {
        Self::Key(vec![column.into()])
    }
}
