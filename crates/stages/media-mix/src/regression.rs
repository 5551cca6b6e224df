//! Plain least squares and ridge regression, for a quick look or a comparison.

use faer::Mat;
use faer::linalg::solvers::SolveLstsq;
use marketkit_core::prelude::*;

use crate::data::floats;
use crate::interval::mean;

/// A straight-line fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regression {
    /// The outcome where every column is 0.
    pub intercept: f64,
    /// Each column with its coefficient.
    pub coefficients: Vec<(String, f64)>,
    /// The share of the outcome's variance that the fit explains.
    pub r_squared: f64,
}

/// Fits `outcome` on `columns` and an intercept. Rows with a null are left out.
pub fn least_squares(rows: impl IntoFrame, outcome: &str, columns: &[&str]) -> Result<Regression> {
    ridge(rows, outcome, columns, 0.0)
}

/// The same, adding `penalty` times the sum of the squared coefficients to the squared errors. The
/// columns are not scaled, and the intercept is free.
pub fn ridge(
    rows: impl IntoFrame,
    outcome: &str,
    columns: &[&str],
    penalty: f64,
) -> Result<Regression> {
    if !(0.0..f64::INFINITY).contains(&penalty) {
        return Err(Error::usage("the penalty is negative or not a number").fix("give 0 or more"));
    }
    let rows = rows.into_rows()?;
    let all = numbers(&rows, &[&[outcome], columns].concat())?;
    let whole: Vec<usize> = (0..rows.height())
        .filter(|&row| {
            all.iter()
                .all(|values| values[row].is_some_and(f64::is_finite))
        })
        .collect();
    let means: Vec<f64> = all
        .iter()
        .map(|values| mean(whole.iter().filter_map(|&row| values[row])))
        .collect();
    // The penalty is a row for each column below the data.
    let cell = |row: usize, column: usize| match whole.get(row) {
        Some(&row) => all[column][row].unwrap_or(0.0) - means[column],
        None => penalty.sqrt() * f64::from(row - whole.len() + 1 == column),
    };
    let height = whole.len() + columns.len();
    let design = Mat::from_fn(height, columns.len(), |row, column| cell(row, column + 1));
    let target = Mat::from_fn(height, 1, |row, _| cell(row, 0));
    let factors = design.qr();
    if let Some(column) = (0..columns.len()).find(|&column| {
        factors.thin_R()[(column, column)].abs() <= 1e-10 * design.col(column).norm_l2()
    }) {
        return Err(Error::failed(format!(
            "{} is constant, or follows from the columns before it",
            words::quoted(columns[column])
        ))
        .fix("leave it out, add rows, or use ridge with a penalty"));
    }
    let solution = factors.solve_lstsq(&target);
    let errors = (&design * &solution - &target)
        .subrows(0, whole.len())
        .squared_norm_l2();
    Ok(Regression {
        intercept: means[0]
            - (0..columns.len())
                .map(|column| solution[(column, 0)] * means[column + 1])
                .sum::<f64>(),
        coefficients: columns
            .iter()
            .enumerate()
            .map(|(column, name)| (name.to_string(), solution[(column, 0)]))
            .collect(),
        r_squared: 1.0 - errors / target.squared_norm_l2().max(f64::MIN_POSITIVE),
    })
}

fn numbers(rows: &DataFrame, names: &[&str]) -> Result<Vec<Vec<Option<f64>>>> {
    require_fields(
        rows.schema(),
        &names
            .iter()
            .map(|name| Field::new(name, FieldType::Number))
            .collect::<Vec<_>>(),
    )?;
    names.iter().map(|name| floats(rows, name)).collect()
}

impl Regression {
    /// A column `predicted`, which is null where a row has a null.
    pub fn predict(&self, rows: impl IntoFrame) -> Result<Column> {
        let rows = rows.into_rows()?;
        let all = numbers(
            &rows,
            &self
                .coefficients
                .iter()
                .map(|(name, _)| name.as_str())
                .collect::<Vec<_>>(),
        )?;
        let predict = |row: usize| {
            all.iter()
                .zip(&self.coefficients)
                .try_fold(self.intercept, |sum, (values, (_, coefficient))| {
                    Some(sum + coefficient * values[row]?)
                })
        };
        Ok(frame::float_column(
            "predicted",
            (0..rows.height()).map(predict),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn least_squares_and_ridge_by_hand() {
        // Around the means 2 and 4, the sum of x·y is 3 and that of x·x is 2.
        let rows = df!("x" => [Some(1.0), Some(2.0), Some(3.0), None], "y" => [2.0, 5.0, 5.0, 9.0])
            .unwrap();
        for (fit, slope) in [
            (least_squares(&rows, "y", &["x"]).unwrap(), 1.5),
            (ridge(&rows, "y", &["x"], 1.0).unwrap(), 1.0),
        ] {
            assert!(
                (fit.coefficients[0].1 - slope).abs() < 1e-12
                    && (fit.intercept - (4.0 - 2.0 * slope)).abs() < 1e-12
            );
        }
        let twins = df!("x" => [1, 2, 3, 4], "z" => [2, 4, 6, 8], "y" => [1, 3, 2, 5]).unwrap();
        assert!(least_squares(&twins, "y", &["x", "z"]).is_err());
    }
}
