//! Telling a line's amount from a unit price, an order's total or another currency's, by the
//! figures.

use marketkit_core::prelude::*;

use super::Matcher;
use crate::cells::number;
use crate::names::normal;

/// The rows in which figures are compared.
const ROWS: usize = 200;
const TOTALS: &str = "total amount revenue sales value";

impl Matcher<'_> {
    fn figures(&self, column: usize) -> Vec<Option<f64>> {
        let figure = |cell| number::read(&cell).0.first().map(number::Decimal::to_f64);
        self.table.sampled(column).take(ROWS).map(figure).collect()
    }

    /// For the rows with all three and more than one unit: `amount` over `quantity` times `price`.
    fn ratios(&self, amount: usize, quantity: usize, price: usize) -> Vec<f64> {
        let rows = self
            .figures(amount)
            .into_iter()
            .zip(self.figures(quantity))
            .zip(self.figures(price));
        let ratio = |((amount, quantity), price): ((Option<f64>, Option<f64>), Option<f64>)| {
            Some(
                amount?
                    / (quantity.filter(|&quantity| quantity > 1.0)?
                        * price.filter(|&price| price > 0.0)?),
            )
        };
        rows.filter_map(ratio).collect()
    }

    /// Whether `column` is the quantity times the price, give or take tax and discounts, and not
    /// their cost. It is where `factors` lack one.
    pub(super) fn follows_product(&self, column: usize, factors: &[Vec<usize>]) -> bool {
        let (Some(&quantity), Some(&price)) = (factors[0].first(), factors[1].first()) else {
            return true;
        };
        let ratios = self.ratios(column, quantity, price);
        !self.table.words(column).has_any("cost")
            && ratios
                .iter()
                .filter(|ratio| (0.5001..1.6).contains(*ratio))
                .count()
                * 5
                >= ratios.len() * 4
    }

    /// `best`, unless the file shows one of them to be a unit price: another column is that times a
    /// count.
    pub(super) fn line_totals(&self, best: Vec<usize>) -> Vec<usize> {
        let is_total = |column: &usize| {
            self.table.words(*column).has_any(TOTALS) && !self.table.words(*column).is_derived()
        };
        let multiplies = |total: usize, price: usize| {
            self.free()
                .filter(|count| ![total, price].contains(count) && self.holds_counts(*count))
                .any(|count| {
                    let ratios = self.ratios(total, count, price);
                    ratios.len() > 2
                        && ratios
                            .iter()
                            .filter(|ratio| (*ratio - 1.0).abs() < 0.005)
                            .count()
                            * 10
                            >= ratios.len() * 9
                })
        };
        let total = self.free().filter(is_total).find(|&total| {
            best.iter()
                .any(|&price| price != total && multiplies(total, price))
        });
        total.map_or(best, |total| vec![total])
    }

    /// Of amounts in several currencies, takes the column that has them all in one, such as
    /// `Amount (USD)`.
    pub(super) fn prefer_one_currency(&mut self) {
        let value = self
            .kind
            .value
            .as_deref()
            .filter(|value| !self.mapped.contains_key(*value));
        let Some(((value, &amount), &codes)) = value
            .and_then(|value| self.matched.get_key_value(value))
            .zip(self.matched.get("currency"))
        else {
            return;
        };
        let found: PlHashSet<String> = self
            .table
            .sampled(codes)
            .filter(|cell| !cell.is_missing())
            .map(|cell| cell.to_text().to_uppercase())
            .collect();
        let is_converted = |column: &usize| {
            self.table.names_one_currency(*column)
                && self.table.normal_header[*column].replace("converted", "")
                    == self.table.normal_header[amount]
                && self.holds(*column, FieldType::Money, false)
        };
        let converted: Vec<usize> = (0..self.table.header.len()).filter(is_converted).collect();
        if let ([column], 2..) = (converted.as_slice(), found.len()) {
            self.matched.insert(*value, *column);
            self.matched.shift_remove("currency");
        }
    }

    /// Whether `column` holds each order's total on all of its lines.
    pub(super) fn repeats_on_lines(&self, column: usize, factors: &[String]) -> bool {
        let Some(&key) = self
            .kind
            .key
            .as_ref()
            .and_then(|key| self.matched.get(key.as_str()))
        else {
            return false;
        };
        let mut orders = self.groups(key);
        orders.retain(|rows| self.distinct(rows, |row| self.table.sample.raw(row)) > 1);
        let amounts = |rows: &[usize]| self.distinct(rows, |row| self.text(row, column));
        // One order is proof if its lines cost different amounts, or if the header says whose total
        // it is.
        let factors: Vec<usize> = factors
            .iter()
            .flat_map(|factor| self.candidates(factor, &self.kind.fields[factor]))
            .filter(|&other| other != column)
            .collect();
        let costs_differ = |rows: &Vec<usize>| {
            self.distinct(rows, |row| {
                factors
                    .iter()
                    .map(|&factor| self.text(row, factor) + " ")
                    .collect()
            }) > 1
        };
        let header = normal(&self.table.header[column]);
        let is_proof = (factors.len() > 1 && orders.iter().any(costs_differ))
            || header.contains("order")
            || header.contains("grand");
        let is_likely = orders.len() >= 3 && amounts(&orders.concat()) * 2 > orders.len();
        !orders.is_empty()
            && orders.iter().all(|rows| amounts(rows) == 1)
            && (is_proof || is_likely)
    }
}
