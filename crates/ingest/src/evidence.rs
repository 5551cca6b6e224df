//! How a file writes dates and numbers, settled from whole columns and never cell by cell.

use marketkit_core::{Error, Result, words};

use crate::cells::{Cell, Readings};
use crate::{DateOrder, DecimalMark, SourceSpec};

pub(crate) const DATE_ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
pub(crate) const DECIMAL_MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];

/// A setting, and the text and meaning of each of its values.
struct Question {
    setting: &'static str,
    answers: &'static [(&'static str, &'static str)],
}

const DATE_ORDER: Question = Question {
    setting: "date_order",
    answers: &[
        ("dmy", "day first"),
        ("mdy", "month first"),
        ("ymd", "year first"),
    ],
};
const DECIMAL_MARK: Question = Question {
    setting: "decimal_mark",
    answers: &[(".", "a decimal point"), (",", "a decimal comma")],
};

/// A convention wins when it has this many cells for each that contradicts it; those become
/// rejects.
const CLEAR_MAJORITY: u64 = 20;

/// Indexes into [`DATE_ORDERS`] and [`DECIMAL_MARKS`]; `None` where no cell depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Conventions {
    pub date_order: Option<usize>,
    pub decimal_mark: Option<usize>,
    /// Dates are counts of days or seconds.
    pub counted_dates: bool,
    /// Columns in UTC hold times, so their midnights are instants and not whole local days.
    pub utc_times: bool,
}

/// The cells whose meaning depends on a convention, by the set of conventions that can read them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Votes {
    counts: [u64; 8],
    examples: [Option<String>; 8],
}

impl Votes {
    pub fn add<T: Copy + PartialEq, const N: usize>(
        &mut self,
        readings: &Readings<T, N>,
        cell: &Cell,
        column: &str,
        line: impl Fn() -> u64,
    ) {
        if readings.differ() {
            self.counts[readings.mask()] += 1;
            self.examples[readings.mask()].get_or_insert_with(|| {
                format!(
                    "{} (line {}, column {})",
                    words::quoted(&cell.to_text()),
                    line(),
                    words::quoted(column)
                )
            });
        }
    }

    /// Counts the file's own total, which adds up under one convention alone.
    pub fn add_proof(&mut self, convention: usize) {
        self.counts[1 << convention] += 1;
        self.examples[1 << convention].get_or_insert_with(|| "the file's total".into());
    }

    /// Counts `cells` more that only the first convention can read, after one has been added.
    pub fn add_more_of_first(&mut self, cells: u64) {
        self.counts[1] += cells;
    }

    fn absorb(&mut self, later: Self) {
        self.counts
            .iter_mut()
            .zip(later.counts)
            .for_each(|(own, more)| *own += more);
        self.examples
            .iter_mut()
            .zip(later.examples)
            .for_each(|(own, other)| *own = own.take().or(other));
    }

    /// How many cells `answer` can read and `other` cannot, with the first of them.
    fn favouring(&self, answer: usize, other: usize) -> (u64, &str) {
        let masks = (0..8).filter(|mask| mask >> answer & 1 == 1 && mask >> other & 1 == 0);
        let example = masks
            .clone()
            .find_map(|mask| self.examples[mask].as_deref());
        (
            masks.map(|mask| self.counts[mask]).sum(),
            example.unwrap_or_default(),
        )
    }

    fn settle(&self, question: &Question, setting: Option<usize>) -> Result<Option<usize>> {
        let Question {
            setting: name,
            answers,
        } = *question;
        let readable = |answer: usize| {
            (0..8)
                .filter(|mask| mask >> answer & 1 == 1)
                .map(|mask| self.counts[mask])
                .sum::<u64>()
        };
        let mut ranked: Vec<usize> = (0..answers.len()).collect();
        ranked
            .sort_by_key(|&answer| (std::cmp::Reverse(readable(answer)), Some(answer) != setting));
        let (best, rival) = (ranked[0], ranked[1]);
        let meaning = |answer: usize| answers[answer].1;
        let assign = |answer: usize| format!("`{name} = \"{}\"`", answers[answer].0);
        let either = format!(
            "set {} for {} or {} for {}",
            assign(best),
            meaning(best),
            assign(rival),
            meaning(rival)
        );
        let ((support, for_best), (against, for_rival)) =
            (self.favouring(best, rival), self.favouring(rival, best));
        let error = match setting {
            Some(set) if set != best => Error::failed(format!(
                "{} has {}, but the source has {}",
                self.favouring(best, set).1,
                meaning(best),
                assign(set)
            ))
            .fix(format!(
                "set {}, or remove `{name}` so that each file settles it for itself",
                assign(best)
            )),
            _ if against * CLEAR_MAJORITY > support && (setting.is_none() || against > 1) => {
                Error::failed(format!(
                    "the file mixes two spellings: {for_best} has {} and {for_rival} has {}",
                    meaning(best),
                    meaning(rival)
                ))
                .fix(if setting.is_some() {
                    "write them all one way".into()
                } else {
                    format!("write them all one way; if one is a slip, {either}")
                })
            }
            Some(_) => return Ok(setting),
            None if support > 0 => return Ok(Some(best)),
            None => match self.examples.iter().flatten().next() {
                None => return Ok(None),
                Some(example) => Error::failed(format!(
                    "{example} could have {} or {}, and no other value settles it",
                    meaning(best),
                    meaning(rival)
                ))
                .fix(either),
            },
        };
        Err(error.about(name))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    pub dates: Votes,
    pub numbers: Votes,
    /// What the vendor writes, for dates that cannot tell.
    pub usual_order: Option<DateOrder>,
    pub text_dates: u64,
    pub counted_dates: u64,
    pub utc_times: bool,
    /// Dates that the file stores as dates, and how many of those have a day above 12.
    pub stored_dates: u64,
    pub stored_late_days: u64,
}

impl Evidence {
    pub fn absorb(&mut self, later: Self) {
        self.dates.absorb(later.dates);
        self.numbers.absorb(later.numbers);
        self.text_dates += later.text_dates;
        self.counted_dates += later.counted_dates;
        self.utc_times |= later.utc_times;
        self.stored_dates += later.stored_dates;
        self.stored_late_days += later.stored_late_days;
    }

    pub fn date_order(&self, spec: &SourceSpec) -> Result<Option<usize>> {
        let is_open = self
            .dates
            .counts
            .iter()
            .enumerate()
            .all(|(mask, &cells)| cells == 0 || mask & 3 == 3);
        let setting = spec.date_order.or(self
            .usual_order
            .filter(|_| is_open && self.dates.counts != [0; 8]));
        let order = self
            .dates
            .settle(&DATE_ORDER, setting.map(|order| order as usize))?;
        // A spreadsheet that expects the other order swaps the dates it can, and leaves the rest as
        // text.
        let left_as_text = self.dates.examples[..3].iter().flatten().next();
        if let Some(example) =
            left_as_text.filter(|_| self.stored_dates > 0 && self.stored_late_days == 0)
        {
            let cause = format!(
                "{example} is text while the dates up to the 12th are stored as dates, so a spreadsheet has probably swapped their day and month"
            );
            return Err(Error::failed(cause)
                .fix("use the original export, or import it with the right date order"));
        }
        Ok(order)
    }

    pub fn decimal_mark(&self, spec: &SourceSpec) -> Result<Option<usize>> {
        self.numbers
            .settle(&DECIMAL_MARK, spec.decimal_mark.map(|mark| mark as usize))
    }

    pub fn settle(&self, spec: &SourceSpec) -> Result<Conventions> {
        self.date_order(spec)
            .and(self.decimal_mark(spec))
            .map(|_| self.guess(spec))
    }

    /// The conventions as far as the evidence so far settles them.
    pub fn guess(&self, spec: &SourceSpec) -> Conventions {
        Conventions {
            date_order: self.date_order(spec).unwrap_or(None),
            decimal_mark: self.decimal_mark(spec).unwrap_or(None),
            counted_dates: self.counted_dates > self.text_dates,
            utc_times: self.utc_times,
        }
    }
}
