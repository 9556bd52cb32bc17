//! The threads of a run.
//!
//! Workers read chunks and work on them. The calling thread gives their output to the sink in input order, and
//! runs the user's functions, also in input order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use super::counts::Counts;
use super::order::{ChunkId, InOrder};
use super::schedule::Scheduler;
use crate::error::{Error, Result};
use crate::input::{Chunk, Extent, ReadOptions, Signals, Source};
use crate::output::{Gathered, Sink};

pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The validator recurses once for each level of a record and of its schema.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub bytes: u64,
    pub rejected: u64,
}

/// Called on the calling thread every [`POLL_INTERVAL`]. It stops the run by returning an error.
pub type OnProgress<'h> = &'h mut (dyn FnMut(Progress) -> Result<()> + Send);

/// Work that must be done on the calling thread.
type Task<'e> = Box<dyn FnOnce() -> Result<()> + Send + 'e>;

/// What a chunk yields, in this order.
enum Item<W> {
    Extent(Extent),
    /// With its size.
    Output(W, usize),
    Counts(Box<Counts>),
}

enum Message<'e, W> {
    Task(ChunkId, Task<'e>),
    Item(ChunkId, Item<W>),
    /// The first chunk has no more tasks, and the second follows it.
    TasksEnded(ChunkId, ChunkId),
    ItemsEnded(ChunkId, ChunkId),
    Failed(Error),
}

/// A worker's link to the rest of the run while it has one chunk.
pub struct WorkerContext<'t, 's, 'e, W> {
    scheduler: &'t Scheduler<'s>,
    sender: &'t Sender<Message<'e, W>>,
    id: ChunkId,
    next: ChunkId,
    /// Whether the worker will be given more lines under the same id.
    is_continued: bool,
    has_ended_tasks: bool,
    /// The worker must stop at the line that loads this many.
    pub rows_wanted: u64,
}

impl<'e, W> WorkerContext<'_, '_, 'e, W> {
    pub fn check_cancelled(&self) -> Result<()> {
        self.scheduler.signals.check()
    }

    /// Sends output to the sink. `bytes` is the memory that the sink would free by taking it.
    pub fn emit(&self, output: W, bytes: usize) -> Result<()> {
        self.scheduler.hold(self.id, bytes);
        self.send(Message::Item(self.id, Item::Output(output, bytes)))
    }

    /// For a worker that has emitted part of a chunk's output, before it makes more.
    pub fn wait_for_room(&self) -> Result<()> {
        self.scheduler.wait_for_room(self.id)
    }

    /// Whether so much output had better wait for its turn on disk.
    pub fn is_backed_up(&self, bytes: usize) -> bool {
        self.scheduler.is_backed_up(self.id, bytes)
    }

    /// Runs `task` on the calling thread, after those of all earlier chunks. With `is_last`, the next chunk's may follow.
    pub fn on_calling_thread<R: Send + 'e>(
        &mut self,
        is_last: bool,
        task: impl FnOnce() -> Result<R> + Send + 'e,
    ) -> Result<R> {
        let (reply, answer) = channel();
        self.send(Message::Task(self.id, Box::new(move || task().map(|value| drop(reply.send(value))))))?;
        if is_last && !self.is_continued {
            self.end_tasks()?;
        }
        answer.recv().map_err(|_| Error::Cancelled)
    }

    fn end_tasks(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_ended_tasks, true) {
            return Ok(());
        }
        self.send(Message::TasksEnded(self.id, self.next))
    }

    fn send(&self, message: Message<'e, W>) -> Result<()> {
        self.sender.send(message).map_err(|_| Error::Cancelled)
    }
}

/// Stops the workers however the calling thread leaves.
struct StopOnDrop<'b, 's>(&'b Scheduler<'s>);

impl Drop for StopOnDrop<'_, '_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// Passes every chunk of `sources` through a worker, and what it emits to `sink` in input order.
pub fn drive<'e, W, F>(
    sources: &[Source],
    options: ReadOptions,
    on_progress: OnProgress,
    make_worker: impl Fn() -> F + Sync,
    sink: &mut dyn Sink<W>,
) -> Result<Counts>
where
    W: Send,
    F: FnMut(&Chunk, &mut WorkerContext<'_, '_, 'e, W>) -> Result<Counts>,
{
    let signals = Signals::default();
    let scheduler = Scheduler::new(sources, options, &signals);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&scheduler);
        let (sender, messages) = channel();
        for _ in 0..options.threads {
            let (sender, scheduler, make_worker) = (sender.clone(), &scheduler, &make_worker);
            let run = move || {
                let result =
                    catch_unwind(AssertUnwindSafe(|| work(scheduler, options.max_rows, &sender, make_worker())));
                if let Err(error) = result.unwrap_or_else(|_| Err(Error::Internal("a worker panicked".into()))) {
                    let _ = sender.send(Message::Failed(error));
                }
            };
            std::thread::Builder::new().name("cdm-jsonl".into()).stack_size(STACK_BYTES).spawn_scoped(scope, run)?;
        }
        drop(sender);
        gather(&scheduler, messages, on_progress, sink)
    })
}

fn work<'e, W>(
    scheduler: &Scheduler,
    max_rows: Option<u64>,
    sender: &Sender<Message<'e, W>>,
    mut worker: impl FnMut(&Chunk, &mut WorkerContext<'_, '_, 'e, W>) -> Result<Counts>,
) -> Result<()> {
    let mut chunk = Chunk::default();
    let mut rows_wanted = max_rows.unwrap_or(u64::MAX);
    let mut wanted_before_file = rows_wanted;
    while rows_wanted > 0
        && let Some((mut reader, id)) = scheduler.take()
    {
        let claimed = reader.fill_or_claim(&mut chunk)?;
        let next = id.next(reader.is_finished());
        scheduler.give_back(id, reader);
        let mut rest = claimed.map(|(file, range)| file.read(range, &mut chunk)).transpose()?.unwrap_or_default();

        match chunk.extent {
            Extent::FileStart => wanted_before_file = rows_wanted,
            Extent::FileFailed => rows_wanted = wanted_before_file,
            _ => {}
        }
        let mut context =
            WorkerContext { scheduler, sender, id, next, is_continued: false, has_ended_tasks: false, rows_wanted };
        context.send(Message::Item(id, Item::Extent(chunk.extent)))?;
        loop {
            context.is_continued = rest.has_more();
            let counts = worker(&chunk, &mut context)?;
            rows_wanted -= counts.loaded();
            context.rows_wanted = rows_wanted;
            context.send(Message::Item(id, Item::Counts(Box::new(counts))))?;
            if rows_wanted == 0 || !rest.refill(&mut chunk) {
                break;
            }
            context.wait_for_room()?;
        }
        context.end_tasks()?;
        context.send(Message::ItemsEnded(id, next))?;
    }
    Ok(())
}

fn gather<W>(
    scheduler: &Scheduler,
    messages: Receiver<Message<W>>,
    on_progress: OnProgress,
    sink: &mut dyn Sink<W>,
) -> Result<Counts> {
    let (mut tasks, mut items) = (InOrder::new(), InOrder::new());
    let mut total = Gathered::<Counts>::default();
    let (mut rejected, mut polled) = (0, Instant::now());
    loop {
        // Output comes before the next task, so that it never waits for a slow transform.
        let wait = if tasks.has_next() { Duration::ZERO } else { POLL_INTERVAL.saturating_sub(polled.elapsed()) };
        match messages.recv_timeout(wait) {
            Ok(Message::Task(id, task)) => tasks.push(id, task),
            Ok(Message::TasksEnded(id, next)) => tasks.close(id, next),
            Ok(Message::Item(id, item)) => items.push(id, item),
            Ok(Message::ItemsEnded(id, next)) => items.close(id, next),
            Ok(Message::Failed(error)) => return Err(error),
            Err(RecvTimeoutError::Timeout) => tasks.pop().map_or(Ok(()), |task| task())?,
            Err(RecvTimeoutError::Disconnected) => return Ok(total.finish()),
        }
        while let Some(item) = items.pop() {
            match item {
                Item::Extent(extent) => {
                    mark(&mut total, extent)?;
                    mark(sink, extent)?;
                }
                Item::Output(output, bytes) => {
                    sink.write(output)?;
                    scheduler.release(items.head(), bytes);
                }
                Item::Counts(counts) => {
                    rejected += counts.files.iter().map(|file| file.rejected).sum::<u64>();
                    total.write(*counts)?;
                }
            }
        }
        scheduler.release(items.head(), 0);
        if polled.elapsed() >= POLL_INTERVAL {
            on_progress(Progress { bytes: scheduler.signals.bytes_read(), rejected })?;
            polled = Instant::now();
        }
    }
}

fn mark<W>(sink: &mut dyn Sink<W>, extent: Extent) -> Result<()> {
    match extent {
        Extent::FileStart => sink.begin_file(),
        Extent::FileFailed => sink.discard_file()?,
        _ => {}
    }
    Ok(())
}
