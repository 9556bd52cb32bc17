//! The threads of a run.
//!
//! Sources are put into file groups, each read by one worker at a time. A worker reads a chunk from
//! the earliest free group, lets go of the group, and works on the chunk. The calling thread puts the
//! results back in input order, and runs the user's functions, also in input order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::counts::Counts;
use crate::error::{Error, Result};
use crate::input::{Chunk, Content, Extent, ReadOptions, Reader, Signals, Source, has_compression_suffix};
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

/// A chunk's place in the input: its file group, then its number there.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ChunkId {
    group: usize,
    number: usize,
}

impl ChunkId {
    fn next(self, ends_group: bool) -> Self {
        if ends_group { Self { group: self.group + 1, number: 0 } } else { Self { number: self.number + 1, ..self } }
    }
}

/// Hands items on in input order, whatever order they come in.
struct InOrder<T> {
    next: ChunkId,
    /// Each item, with the id of the chunk after its own.
    waiting: BTreeMap<ChunkId, (T, ChunkId)>,
}

impl<T> InOrder<T> {
    fn new() -> Self {
        Self { next: ChunkId::default(), waiting: BTreeMap::new() }
    }

    fn push(&mut self, id: ChunkId, next: ChunkId, item: T) {
        self.waiting.insert(id, (item, next));
    }

    fn pop(&mut self) -> Option<T> {
        let (item, next) = self.waiting.remove(&self.next)?;
        self.next = next;
        Some(item)
    }
}

/// Work that must be done on the calling thread.
type Task<'e> = Box<dyn FnOnce() -> Result<()> + Send + 'e>;

struct ChunkResult<W> {
    group: usize,
    extent: Extent,
    counts: Box<Counts>,
    work: W,
}

enum Message<'e, W> {
    /// Every chunk sends one, even with no task, so that the next chunk's task can follow it.
    Task {
        id: ChunkId,
        next: ChunkId,
        task: Option<Task<'e>>,
    },
    Done {
        id: ChunkId,
        next: ChunkId,
        result: ChunkResult<W>,
    },
    Failed(Error),
}

/// A worker's link to the rest of the run while it has one chunk.
pub struct WorkerContext<'t, 'e> {
    pub signals: &'t Signals,
    /// None once the chunk has sent its task.
    send_task: Option<&'t dyn Fn(Option<Task<'e>>)>,
}

impl<'e> WorkerContext<'_, 'e> {
    /// Runs `task` on the calling thread, after those of all earlier chunks. At most once a chunk.
    pub fn on_calling_thread<R: Send + 'e>(&mut self, task: impl FnOnce() -> Result<R> + Send + 'e) -> Result<R> {
        let (reply, answer) = channel();
        let send_task = self.send_task.take().ok_or_else(|| Error::Internal("a chunk sent two tasks".into()))?;
        send_task(Some(Box::new(move || {
            let value = task()?;
            let _ = reply.send(value);
            Ok(())
        })));
        answer.recv().map_err(|_| Error::Cancelled)
    }
}

/// One large file, or several small ones, that one reader cuts into chunks.
struct FileGroup<'s> {
    /// None while a worker is reading, and once the group has ended.
    reader: Option<Reader<'s>>,
    number: usize,
    chunks: usize,
    has_ended: bool,
    /// Chunks taken but not yet through the sink.
    in_flight: usize,
}

#[derive(Default)]
struct FileGroups<'s> {
    open: VecDeque<FileGroup<'s>>,
    opened: usize,
}

/// Decides which file group a worker reads next, and bounds the chunks in flight.
struct Scheduler<'s> {
    sources: &'s [Source],
    plan: Vec<(Range<usize>, ReadOptions)>,
    signals: &'s Signals,
    max_in_flight: usize,
    groups: Mutex<FileGroups<'s>>,
    changed: Condvar,
}

impl<'s> Scheduler<'s> {
    fn groups(&self) -> MutexGuard<'_, FileGroups<'s>> {
        self.groups.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a group to read from. None when there is no more to read.
    fn take(&self) -> Option<(Reader<'s>, ChunkId)> {
        let mut groups = self.groups();
        while self.signals.check().is_ok() {
            let total: usize = groups.open.iter().map(|group| group.in_flight).sum();
            let first = groups.open.iter().position(|group| !group.has_ended);
            // The earliest group is not held up by later ones, which cannot finish before it does.
            let first_may_go = |at: usize| {
                groups.open.iter().take(at + 1).map(|group| group.in_flight).sum::<usize>() < self.max_in_flight
            };
            let free = groups.open.iter().position(|group| group.reader.is_some());
            match (free, self.plan.get(groups.opened)) {
                (Some(at), _) if total < self.max_in_flight || (free == first && first_may_go(at)) => {
                    let group = &mut groups.open[at];
                    let id = ChunkId { group: group.number, number: group.chunks };
                    group.chunks += 1;
                    group.in_flight += 1;
                    return Some((group.reader.take()?, id));
                }
                (None, Some((files, options))) if total < self.max_in_flight => {
                    let reader = Some(Reader::new(self.sources, files.clone(), *options, self.signals));
                    let number = groups.opened;
                    groups.open.push_back(FileGroup { reader, number, chunks: 0, has_ended: false, in_flight: 0 });
                    groups.opened += 1;
                }
                (None, None) if first.is_none() => break,
                _ => groups = self.changed.wait(groups).unwrap_or_else(PoisonError::into_inner),
            }
        }
        None
    }

    /// Lets another worker read the group's next chunk.
    fn give_back(&self, number: usize, reader: Reader<'s>) {
        self.update(number, |group| {
            if reader.is_finished() {
                group.has_ended = true;
            } else {
                group.reader = Some(reader);
            }
        });
    }

    fn update(&self, number: usize, change: impl FnOnce(&mut FileGroup<'s>)) {
        let mut groups = self.groups();
        if let Some(group) = groups.open.iter_mut().find(|group| group.number == number) {
            change(group);
        }
        groups.open.retain(|group| !group.has_ended || group.in_flight > 0);
        self.changed.notify_all();
    }
}

/// Stops the workers however the calling thread leaves.
struct StopOnDrop<'b, 's>(&'b Scheduler<'s>);

impl Drop for StopOnDrop<'_, '_> {
    fn drop(&mut self) {
        let _groups = self.0.groups();
        self.0.signals.cancel();
        self.0.changed.notify_all();
    }
}

/// Gives a large file a group of its own, and puts small ones together until they fill a chunk.
fn plan_groups(sources: &[Source], options: ReadOptions) -> Vec<(Range<usize>, ReadOptions)> {
    const USUAL_COMPRESSION: u64 = 5;
    let mut groups: Vec<(Range<usize>, ReadOptions)> = Vec::new();
    let mut room = 0;
    for (index, source) in sources.iter().enumerate() {
        let is_compressed = has_compression_suffix(&source.name);
        let size = match source.expected_size() {
            _ if matches!(source.content, Content::Rows(_)) => usize::MAX,
            Some(size) if is_compressed => (size * USUAL_COMPRESSION) as usize,
            Some(size) => size as usize,
            None => usize::MAX,
        };
        let is_small = size < options.chunk_bytes;
        match groups.last_mut() {
            Some((files, _)) if is_small && room > 0 && sources[files.start].entity == source.entity => files.end += 1,
            _ => {
                // An even number of equal chunks leaves no scrap for one thread to finish alone. It must
                // not depend on the number of threads, since a batch transform can see the cuts.
                let pairs = (size / options.chunk_bytes / 2).max(1);
                let is_known = !is_small && size < usize::MAX && !is_compressed;
                let chunk_bytes = if is_known { size / (2 * pairs) + 1 } else { options.chunk_bytes };
                groups.push((index..index + 1, ReadOptions { chunk_bytes, ..options }));
                room = options.chunk_bytes;
            }
        }
        room = room.saturating_sub(size);
    }
    groups
}

/// Passes every chunk of `sources` through a worker, and its work to `sink` in input order.
pub fn drive<'e, W, F>(
    sources: &[Source],
    (options, threads): (ReadOptions, usize),
    on_progress: OnProgress,
    make_worker: impl Fn() -> F + Sync,
    sink: &mut dyn Sink<W>,
) -> Result<Counts>
where
    W: Send,
    F: FnMut(&Chunk, &mut WorkerContext<'_, 'e>) -> Result<(Counts, W)>,
{
    let signals = Signals::default();
    let scheduler = Scheduler {
        sources,
        plan: plan_groups(sources, options),
        signals: &signals,
        max_in_flight: 2 * threads,
        groups: Mutex::default(),
        changed: Condvar::new(),
    };
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&scheduler);
        let (sender, messages) = channel();
        for _ in 0..threads {
            let (sender, scheduler, make_worker) = (sender.clone(), &scheduler, &make_worker);
            let run = move || {
                let result = catch_unwind(AssertUnwindSafe(|| work(scheduler, &sender, make_worker())));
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
    sender: &Sender<Message<'e, W>>,
    mut worker: impl FnMut(&Chunk, &mut WorkerContext<'_, 'e>) -> Result<(Counts, W)>,
) -> Result<()> {
    let mut chunk = Chunk::default();
    while let Some((mut reader, id)) = scheduler.take() {
        reader.fill(&mut chunk)?;
        let next = id.next(reader.is_finished());
        scheduler.give_back(id.group, reader);

        let send_task = |task| {
            let _ = sender.send(Message::Task { id, next, task });
        };
        let mut context = WorkerContext { signals: scheduler.signals, send_task: Some(&send_task) };
        let (counts, work) = worker(&chunk, &mut context)?;
        if context.send_task.is_some() {
            send_task(None);
        }
        let result = ChunkResult { group: id.group, extent: chunk.extent, counts: Box::new(counts), work };
        sender.send(Message::Done { id, next, result }).map_err(|_| Error::Cancelled)?;
    }
    Ok(())
}

fn gather<W>(
    scheduler: &Scheduler,
    messages: Receiver<Message<W>>,
    on_progress: OnProgress,
    sink: &mut dyn Sink<W>,
) -> Result<Counts> {
    let (mut tasks, mut results) = (InOrder::new(), InOrder::new());
    let mut total = Gathered::<Counts>::default();
    let (mut rejected, mut polled) = (0, Instant::now());
    loop {
        match messages.recv_timeout(POLL_INTERVAL.saturating_sub(polled.elapsed())) {
            Ok(Message::Task { id, next, task }) => tasks.push(id, next, task),
            Ok(Message::Done { id, next, result }) => results.push(id, next, result),
            Ok(Message::Failed(error)) => return Err(error),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(total.finish()),
        }
        while let Some(sent) = tasks.pop() {
            if let Some(task) = sent {
                task()?;
            }
        }
        while let Some(ChunkResult { group, extent, counts, work }) = results.pop() {
            rejected += counts.files.iter().map(|file| file.rejected).sum::<u64>();
            deliver(&mut total, extent, *counts)?;
            deliver(sink, extent, work)?;
            scheduler.update(group, |group| group.in_flight -= 1);
        }
        if polled.elapsed() >= POLL_INTERVAL {
            on_progress(Progress { bytes: scheduler.signals.bytes_read(), rejected })?;
            polled = Instant::now();
        }
    }
}

fn deliver<W>(sink: &mut dyn Sink<W>, extent: Extent, work: W) -> Result<()> {
    match extent {
        Extent::FileStart => sink.begin_file(),
        Extent::FileFailed => sink.discard_file()?,
        _ => {}
    }
    sink.write(work)
}
