//! Splitting people's rows so that each part can be judged on its own.

use marketkit_core::codes::hashes;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::{Evidence, HashKey, IdColumns, Keys, OptOuts, people_of};

/// Rows and recorded opt-outs, in circles that nothing ties to one another: no id, address, phone or
/// device, however loosely it matches. Nothing that is said in one circle bears on another.
pub struct Circles {
    /// The tables as they were given, with the column [`Circles::COLUMN`].
    pub tables: Vec<LazyFrame>,
    /// The circle of each row of [`OptOuts::to_rows`].
    pub of_opt_outs: Vec<IdxSize>,
    /// How many rows of the tables differ in whom they name.
    pub records: usize,
}

/// The short hashes of each record's keys. Two that agree by chance only make a circle larger.
#[derive(Default)]
struct Ties {
    hashes: Vec<u64>,
    counts: Vec<u32>,
}

/// The number of each record of a table, by a hash of the cells that name someone.
type Numbers = PlHashMap<u128, IdxSize>;

impl Circles {
    /// Its values are numbers.
    pub const COLUMN: &str = "#circle";

    /// Holds only hashes. Each of `tables` comes with the columns that say whom a row is about.
    pub fn of(
        tables: &[(LazyFrame, IdColumns)],
        opt_outs: &OptOuts,
        country: Option<&'static str>,
    ) -> Result<Self> {
        let (mut ties, mut numbered) = (Ties::default(), Vec::new());
        opt_outs.hashes().for_each(|hashes| ties.add(hashes));
        let (entries, key) = (ties.counts.len(), opt_outs.key());
        for (rows, columns) in tables {
            let schema = frame::schema_of(rows)?;
            let columns = columns.of_subjects(&schema);
            let mut names = Vec::from_iter(columns.0.keys().cloned());
            names.extend(schema.contains("country").then(|| "country".into()));
            let cells = rows
                .clone()
                .select(Vec::from_iter(names.iter().map(|own| frame::named(own))));
            let add = move |(ties, numbers): &mut (Ties, Numbers), batch: DataFrame| {
                ties.add_new(&batch, numbers, &columns, key, country)
            };
            let numbers;
            (ties, numbers) = frame::fold_batches(cells, true, (ties, Numbers::new()), add)?;
            numbered.push((names, numbers));
        }
        let circles = Arc::new(ties.circles());
        let label = |((rows, _), (names, numbers)): (&(LazyFrame, _), (Vec<String>, Numbers))| {
            let mut schema = frame::schema_of(rows)?;
            schema.insert(Self::COLUMN.into(), IDX_DTYPE);
            let circles = Arc::clone(&circles);
            let add = move |mut batch: DataFrame| {
                let hashes = hashes(batch.select(&names)?.columns())?;
                let circle = |row: usize| match hashes.get(row) {
                    Some(hash) => numbers.get(hash).map(|number| circles[*number as usize]),
                    None => Some(0),
                };
                let changed =
                    || Error::failed("a table of people gave other rows when it was read again");
                let column: Option<Vec<IdxSize>> = (0..batch.height()).map(circle).collect();
                batch.with_column(Column::new(
                    Self::COLUMN.into(),
                    column.ok_or_else(changed)?,
                ))?;
                Ok(batch)
            };
            Ok(frame::map_batches(
                rows.clone(),
                Some(Arc::new(schema)),
                add,
            ))
        };
        Ok(Self {
            tables: (tables.iter().zip(numbered).map(label)).collect::<Result<_>>()?,
            of_opt_outs: circles[..entries].to_vec(),
            records: circles.len() - entries,
        })
    }

    /// [`OptOuts::take_in`], for the `opt_outs` that they were made with, a part of the circles in
    /// each of so many `rounds`. `read` is given that part of each table.
    pub fn take_in(
        &self,
        opt_outs: &mut OptOuts,
        rounds: IdxSize,
        mut read: impl FnMut(Vec<LazyFrame>) -> Evidence,
    ) {
        let parts = self
            .of_opt_outs
            .iter()
            .map(|circle| (circle % rounds) as usize);
        opt_outs.in_parts(rounds as usize, parts, |round, part| {
            let is_in_round = (col(Self::COLUMN) % lit(rounds)).eq(lit(round as IdxSize));
            let rows = |all: &LazyFrame| {
                (all.clone().filter(is_in_round.clone())).drop(cols([Self::COLUMN]))
            };
            part.take_in(&read(self.tables.iter().map(rows).collect()));
        });
    }
}

impl Ties {
    fn add(&mut self, hashes: impl Iterator<Item = u128>) {
        let before = self.hashes.len();
        self.hashes.extend(hashes.map(|hash| hash as u64));
        self.counts.push((self.hashes.len() - before) as u32);
    }

    /// Adds those of `rows` that are not among the `numbers` yet.
    fn add_new(
        &mut self,
        rows: &DataFrame,
        numbers: &mut Numbers,
        columns: &IdColumns,
        key: HashKey,
        country: Option<&str>,
    ) -> Result<()> {
        let mut new = Vec::new();
        for (hash, row) in hashes(rows.columns())?.into_iter().zip(0..) {
            numbers.entry(hash).or_insert_with(|| {
                new.push(row);
                (self.counts.len() + new.len() - 1) as IdxSize
            });
        }
        let keys = Keys::of_rows(
            &rows.take(&IdxCa::from_vec("".into(), new))?,
            columns,
            country,
        )?;
        let loose = |keys: Keys| Vec::from_iter(keys.all().map(|own| key.loose_hash(own)));
        let all: Vec<Vec<u128>> = keys.into_par_iter().map(loose).collect();
        all.into_iter().for_each(|own| self.add(own.into_iter()));
        Ok(())
    }

    /// For each record, the first of its circle.
    fn circles(self) -> Vec<IdxSize> {
        let mut rest = &self.hashes[..];
        let records = self.counts.iter().map(|&count| {
            let own;
            (own, rest) = rest.split_at(count as usize);
            own.iter().copied()
        });
        let first = |person: crate::Person| person.unwrap_or_else(|alone| alone) as IdxSize;
        people_of(records).into_iter().map(first).collect()
    }
}
