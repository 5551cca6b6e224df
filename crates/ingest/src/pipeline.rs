//! One pass over a file. Batches are split and typed on all cores, and written in order meanwhile.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;

use crate::formats::{self, Batch, Pending};
use crate::table::Table;
use crate::typing::{Converter, Provenance};

/// Takes a file's kept rows and rejects, batch by batch.
pub trait Sink: Send {
    fn write(&mut self, kept: DataFrame, rejects: DataFrame) -> Result<()>;
}

/// How far a batch has got when its turn comes.
enum Ready<'t> {
    /// With the rows at its start that are not data.
    Split(Box<dyn Batch>, usize),
    /// By a converter of its own, with its kept rows and rejects.
    Typed(Box<Converter<'t>>, (DataFrame, DataFrame)),
}

type Turn<'t> = Receiver<Result<Ready<'t>>>;

/// Gives `sink` all of `table`, and returns `converter` with what it has learnt.
pub(crate) fn pass<'t>(
    table: &Table,
    mut converter: Converter<'t>,
    from: Provenance,
    sink: &mut impl Sink,
) -> Result<Converter<'t>> {
    // An empty batch first gives the sink its columns even if the file has no rows.
    let (kept, rejects) = converter.batch(&*formats::no_rows(), 0, from)?;
    sink.write(kept, rejects)?;
    if converter.tally.is_foreign {
        return Ok(converter);
    }
    if table.is_whole {
        let (kept, rejects) = converter.batch(&*table.sample, table.first_row, from)?;
        return sink.write(kept, rejects).map(|()| converter);
    }
    // The sink encodes several batches at once, and typing should go on meanwhile.
    let (queue, turns) = sync_channel(8 + 2 * rayon::current_num_threads().min(16));
    let blank = converter.blank();
    let damaged = || Error::failed("the file is damaged").fix("export it again");
    std::thread::scope(|scope| {
        let reading = scope.spawn(|| hand_out(table, &blank, from, queue));
        let written = turns.into_iter().try_for_each(|turn: Turn<'t>| {
            Cancellation::current().check()?;
            let (kept, rejects) = match turn.recv().map_err(|_| damaged())?? {
                Ready::Split(batch, skipped) => converter.batch(&*batch, skipped, from)?,
                Ready::Typed(own, frames) => {
                    converter.absorb(*own);
                    frames
                }
            };
            sink.write(kept, rejects)
        });
        written.and(reading.join().unwrap_or_else(|_| Err(damaged())))
    })?;
    Ok(converter)
}

fn hand_out<'t>(
    table: &Table,
    blank: &Converter<'t>,
    from: Provenance,
    queue: SyncSender<Turn<'t>>,
) -> Result<()> {
    let mut above_data = table.first_row;
    let prepare = |pending: Pending| {
        let (batch, mut own) = (pending()?, blank.blank());
        if own.seeks_totals() {
            return Ok(Ready::Split(batch, 0));
        }
        own.batch(&*batch, 0, from)
            .map(|frames| Ready::Typed(Box::new(own), frames))
    };
    rayon::in_place_scope(|pool| {
        table.rows.read_lazily(&mut |pending| {
            let (done, turn) = sync_channel(1);
            if above_data == 0 {
                pool.spawn(move |_| _ = done.send(prepare(pending)));
            } else {
                _ = done.send(pending().map(|batch| {
                    let skipped = above_data.min(batch.rows());
                    above_data -= skipped;
                    Ready::Split(batch, skipped)
                }));
            }
            if queue.send(turn).is_ok() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })
    })
}
